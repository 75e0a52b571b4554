package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/rs/zerolog"

	"github.com/ralock/ralock/internal/store"
	"github.com/ralock/ralock/membership"
	"github.com/ralock/ralock/wire"
)

const defaultPort = 7946

// Config is how to run a node. Only DataDir is needed, and for a node's first
// start in a cluster that it did not found, Join and KeyFile.
type Config struct {
	// DataDir holds the node's identity, view, vote and key.
	DataDir string
	// Name is the host name by default, and is fixed once the node has joined.
	Name string
	// Bind is a host or host:port, for TCP and UDP. The default is
	// 127.0.0.1:7946, and port 0 picks a free one.
	Bind string
	// Advertise is what peers dial, if that is not Bind.
	Advertise string
	// Join lists members to contact. This node's own address may be among them.
	Join []string
	// KeyFile is the cluster key, which is copied into DataDir once it has worked.
	KeyFile string
	// Socket is a Unix socket to serve other programs on. The default is none.
	Socket string
	// SocketGroup may use the socket, besides the node's own user.
	SocketGroup string
	// AdminGroup may change the cluster through the socket, and break other
	// users' locks, besides root and the node's own user.
	AdminGroup string
	// DrainTimeout is how long Close waits for holders before it revokes them.
	DrainTimeout time.Duration
	// BusyPoll lets the node poll rather than sleep while it grants over 1,000
	// locks a second, which is faster but fills a core. It takes effect only on
	// Linux, and with GOMAXPROCS=1.
	BusyPoll bool
	// Logger gets the node's log. The zero value is silent.
	Logger zerolog.Logger
	// Observer, if set, is told of events for metrics.
	Observer Observer
}

// Observer is called under the node's mutex, so it must be quick and must not
// call the node.
type Observer interface {
	Granted(waited time.Duration)
	Released(held time.Duration)
	Lost()
	ViewInstalled()
}

// load returns the node's state, new if the directory has none, and its key.
func (c *Config) load(dir *store.Dir) (state membership.State, keys wire.Keyring, err error) {
	if state, err = dir.Load(); err != nil {
		return state, keys, err
	}
	if state.View == nil && len(c.Join) == 0 {
		return state, keys, fmt.Errorf("there is no cluster in %s; join one with --join and --key-file or, on the first host only, run `ralock init`", c.DataDir)
	}
	state.ID = cmp.Or(state.ID, newID())
	if state.View != nil && c.Name != "" && c.Name != state.Name {
		if _, member := state.View.Find(state.ID); member {
			return state, keys, fmt.Errorf("this node is the member %q, and cannot become %q; leave --name out, or run `ralock leave` and join again", state.Name, c.Name)
		}
	}
	if state.Name, err = memberName(cmp.Or(c.Name, state.Name)); err != nil {
		return state, keys, err
	}
	keys, err = readKeys(cmp.Or(c.KeyFile, dir.KeyPath()))
	if c.KeyFile == "" && errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("there is no cluster key at %s; copy cluster.key from a member's data directory and give it with --key-file", dir.KeyPath())
	}
	return state, keys, err
}

func newID() membership.ID { return membership.ID(1 + rand.Uint64N(math.MaxUint64)) }

func memberName(name string) (_ string, err error) {
	if name == "" {
		if name, err = os.Hostname(); err != nil {
			return "", fmt.Errorf("cannot tell the host name; give a --name: %w", err)
		}
	}
	unfit := func(r rune) bool { return !unicode.IsPrint(r) || r == ' ' }
	if len(name) > membership.MaxText || !utf8.ValidString(name) || strings.ContainsFunc(name, unfit) {
		return "", fmt.Errorf("%q cannot be a member's name, which is up to %d bytes of UTF-8 without spaces or control characters", name, membership.MaxText)
	}
	return name, nil
}

func readKeys(path string) (keys wire.Keyring, err error) {
	const maxSize = 64 << 10
	if _, err := wire.ParseKeyring(path); err == nil {
		return keys, errors.New("--key-file takes the path of a file, not the key itself")
	}
	file, err := os.Open(path)
	if err != nil {
		return keys, fmt.Errorf("cannot read the cluster key: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxSize))
	if err == nil {
		keys, err = wire.ParseKeyring(string(text))
	}
	if err != nil {
		return keys, fmt.Errorf("cannot use the key file %s: %w; copy cluster.key from a member, or make a new key with `ralock keygen`", path, err)
	}
	return keys, nil
}

func (c *Config) addresses(ctx context.Context) (bind, advertise netip.AddrPort, err error) {
	binds, err := resolve(ctx, cmp.Or(c.Bind, "127.0.0.1"), defaultPort)
	if err != nil {
		return bind, advertise, fmt.Errorf("--bind: %w", err)
	}
	if c.Advertise == "" {
		return binds[0], advertise, nil
	}
	advertised, err := resolve(ctx, c.Advertise, 0)
	if err != nil {
		return bind, advertise, fmt.Errorf("--advertise: %w", err)
	}
	return binds[0], advertised[0], nil
}

// resolve returns the addresses of a host or host:port, IPv4 first.
func resolve(ctx context.Context, address string, port uint16) (all []netip.AddrPort, err error) {
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		host = strings.Trim(address, "[]")
	} else if number, err := strconv.ParseUint(portText, 10, 16); err != nil {
		return nil, fmt.Errorf("%q has no valid port", address)
	} else {
		port = uint16(number)
	}
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", cmp.Or(host, "0.0.0.0"))
	for _, ip := range ips {
		all = append(all, netip.AddrPortFrom(ip.Unmap(), port))
	}
	slices.SortStableFunc(all, func(a, b netip.AddrPort) int { return a.Addr().BitLen() - b.Addr().BitLen() })
	return all, err
}

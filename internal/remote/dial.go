package remote

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/netio"
)

const (
	dialTimeout = 5 * time.Second
	// The kernel repeats an unanswered connect only after 1 s and 3 s, which is too
	// late for a holder after an outage. So others are started beside it.
	connectEvery   = 300 * time.Millisecond
	connectTimeout = 2 * time.Second
)

// ErrDenied marks a refusal of the client key. Any other failure of a dial means only
// that no member could be used just then.
var ErrDenied = errors.New("the key was refused")

// denial is an [ErrDenied] in its own words.
type denial struct{ error }

func (denial) Is(target error) bool { return target == ErrDenied }

// Dialer connects to whichever of a cluster's members answers. It is safe for concurrent use.
type Dialer struct {
	servers []string
	key     *Key
	lookup  func(ctx context.Context, host string) ([]string, error)
	known   *sync.Map // by server, the addresses that it last resolved to
}

// NewDialer checks a list of hosts or host:ports. It does not use the network.
func NewDialer(servers []string, key *Key) (*Dialer, error) {
	servers, err := parseServers(servers)
	if err != nil {
		return nil, err
	}
	return &Dialer{servers: servers, key: key, lookup: net.DefaultResolver.LookupHost, known: new(sync.Map)}, nil
}

// WithKey returns a dialer for another key, which shares what d knows of addresses.
func (d *Dialer) WithKey(key *Key) *Dialer {
	next := *d
	next.key = key
	return &next
}

// Wish steers one dial.
type Wish struct {
	FitOnly bool   // fail rather than settle for an unfit member
	Holding bool   // the client has locks to resume, so members greet it before others
	Last    string // a [Conn.Addr] to try after all others
	Cluster uint64 // if not 0, pass over members of any other cluster
}

// Conn is a connection on which a member has said welcome.
type Conn struct {
	Link
	Welcome ipc.Event
	Addr    string
}

// Dial resolves the servers' names afresh, and returns the first fit member to welcome
// hello. It fails once every address has, or five seconds after its turn has come.
// While DNS is slow or failing, it also tries the addresses that a name had before.
func (d *Dialer) Dial(ctx context.Context, hello *ipc.Command, wish Wish) (*Conn, error) {
	done, err := takeTurn(ctx, wish.Holding)
	if err != nil {
		return nil, err
	}
	defer done()
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	return newRace(ctx, d, frame.Marshal(hello), wish).run()
}

// greet makes one attempt at one address.
func (d *Dialer) greet(ctx context.Context, addr string, hello []byte, wish Wish) (*Conn, error) {
	tcp, err := connect(ctx, addr)
	if err != nil {
		return nil, err
	}
	socket := netio.NewSocket(tcp)
	stream := tls.Client(socket, d.key.clientConfig(wish.Holding))
	c := &Conn{Link: Link{Stream: stream, Socket: socket, Frames: frame.NewReader(stream)}, Addr: addr}
	spare := context.AfterFunc(ctx, func() { socket.Close() })
	_, err = stream.Write(hello)
	if err == nil {
		err = c.Frames.Read(&c.Welcome)
	}
	if !spare() {
		return nil, ctx.Err()
	}
	if err := d.judge(&c.Welcome, err, wish); err != nil {
		socket.Close()
		return nil, err
	}
	return c, nil
}

// judge returns why a member's answer, or the failure to read one, will not do.
func (d *Dialer) judge(answer *ipc.Event, err error, wish Wish) error {
	switch node := answer.Node; {
	case errors.Is(err, errNotMember):
		return denial{fmt.Errorf("it does not have the cluster key that signed the client key %q: it is in another cluster, or that key has been replaced", d.key.Name)}
	case err != nil:
		return fmt.Errorf("it did not answer as a ralock agent: %w", err)
	case answer.Kind == ipc.Denied:
		return denial{errors.New(ipc.ProgramName(answer.Text))}
	case answer.Kind != ipc.Welcome:
		return fmt.Errorf("it refused the connection: %s", ipc.ProgramName(answer.Text))
	case wish.Cluster != 0 && node.Cluster != 0 && node.Cluster != wish.Cluster:
		return errors.New("it is in another cluster that has the same key")
	case wish.FitOnly && node.Unfit:
		return errors.New("it cannot grant locks now")
	}
	return nil
}

// connect makes a TCP connection. It goes on until one is made or refused, or ctx ends.
func connect(ctx context.Context, addr string) (net.Conn, error) {
	type result struct {
		conn net.Conn
		err  error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results := make(chan result)
	for {
		go func() {
			dialer := net.Dialer{Timeout: connectTimeout}
			conn, err := dialer.DialContext(ctx, "tcp", addr)
			if !os.IsTimeout(err) && !send(ctx, results, result{conn, err}) && err == nil {
				conn.Close()
			}
		}()
		select {
		case r := <-results:
			if call, ok := errors.AsType[*os.SyscallError](r.err); ok {
				return nil, call.Err // the caller names the address
			}
			return r.conn, r.err
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(connectEvery):
		}
	}
}

// send reports false if ctx ended first.
func send[T any](ctx context.Context, to chan<- T, value T) bool {
	select {
	case to <- value:
		return true
	case <-ctx.Done():
		return false
	}
}

package node

import (
	"cmp"
	"fmt"
	"net"
	"time"

	"github.com/rs/zerolog"

	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/local"
	"github.com/ralock/ralock/internal/netio"
	"github.com/ralock/ralock/internal/remote"
	"github.com/ralock/ralock/wire"
)

// maxRemoteClients is apart from the socket's limit. It lets one member take over
// all the clients of a cluster that serves 10,000.
const maxRemoteClients = 12_000

// openDoor prepares for clients on other hosts. They wait until the door runs.
func (n *Node) openDoor(keys wire.Keyring) (err error) {
	refusals := n.log.Sample(&zerolog.BurstSampler{Burst: 5, Period: 10 * time.Second})
	refused := func(from string, why error) {
		if line := refusals.Warn(); line.Enabled() {
			n.later(func() { line.Str("address", from).Err(why).Msg("refused a client") })
		}
	}
	places := make(semaphore, remoteRoom())
	admit := func(g *remote.Guest) {
		err := local.CheckHello(&g.Hello)
		if err == nil && !places.tryAcquire() {
			err = fmt.Errorf("it already has %d clients on other hosts, which is its limit", cap(places))
		}
		if err != nil {
			refused(g.Socket.RemoteAddr().String(), err)
			_ = frame.Write(g.Stream, &ipc.Event{Kind: ipc.Refused, Text: err.Error()}) // so little cannot block
			g.Socket.Close()
			return
		}
		// A new goroutine, since the handshake has grown this one's stack.
		n.clientWork.Go(func() {
			defer places.release()
			n.serveRemote(g)
		})
	}
	n.door, err = remote.NewDoor(keys.Ring, admit, refused)
	return err
}

// remoteRoom leaves descriptors for the disk, the links and local clients.
func remoteRoom() int { return min(maxRemoteClients, netio.MaxFiles()*2/3) }

// serveRemote serves a client that has shown a client key.
func (n *Node) serveRemote(g *remote.Guest) {
	defer g.Socket.Close()
	s := &session{socket: g.Socket, key: &g.Rights, viaAgent: g.Hello.User != ""}
	s.Session = core.NewSession(s, remoteClient(g))
	s.Program, s.PID = ipc.ProgramName(g.Hello.Text), g.Hello.PID
	if !g.Rights.Expires.IsZero() {
		defer time.AfterFunc(time.Until(g.Rights.Expires), func() { n.expireKey(s) }).Stop()
	}
	// Whatever ends a TCP connection, its client may be working still.
	n.serveSession(s, g.Stream, g.Frames, func(error) bool { return false })
}

// remoteClient takes a client's word for its host and user. They give it nothing that
// its key does not: the holder of a key may act for all of that key's users.
func remoteClient(g *remote.Guest) core.Client {
	address, _, _ := net.SplitHostPort(g.Socket.RemoteAddr().String())
	key := "key:" + g.Rights.Name
	c := core.Client{Version: g.Hello.ID, Remote: true, Identity: key, Host: ipc.ProgramName(cmp.Or(g.Hello.Host, address)), User: key}
	if g.Hello.User != "" {
		c.User = ipc.ProgramName(key + "/" + g.Hello.User)
	}
	if g.Hello.User != "root" { // who can read a client agent's key in any case
		c.Identity = c.User
	}
	return c
}

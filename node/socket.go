package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/ipc"
)

const (
	maxClients = 10_000
	// clientBacklog holds a grant for every claim that a node may have. A
	// client that lets more go unread is dropped.
	clientBacklog = 16 << 20
	helloWait     = 10 * time.Second
)

// listenUnix opens the socket for its owner and, if one is named, a group.
func listenUnix(path, group string) (net.Listener, error) {
	gid, mode := -1, fs.FileMode(0o600)
	if group != "" {
		found, err := user.LookupGroup(group)
		if err == nil {
			group = found.Gid
		}
		if gid, err = strconv.Atoi(group); err != nil {
			return nil, fmt.Errorf("--socket-group: there is no group %q", group)
		}
		mode = 0o660
	}
	if err := cmp.Or(ipc.CheckSocketPath(path), os.MkdirAll(filepath.Dir(path), 0o755), removeStale(path)); err != nil {
		return nil, err
	}
	if path == ipc.DefaultSocket() && os.Geteuid() != 0 && !ipc.OwnsDir(filepath.Dir(path)) {
		return nil, fmt.Errorf("%s belongs to another user; choose another --socket", filepath.Dir(path))
	}
	// The socket gets its permissions between bind and listen, when nobody can connect.
	fd, err := socketAt(path, func() error { return errors.Join(os.Chown(path, -1, gid), os.Chmod(path, mode)) })
	if err != nil {
		return nil, fmt.Errorf("cannot listen at %s: %w; choose another --socket", path, err)
	}
	defer fd.Close()
	listener, err := net.FileListener(fd)
	if err == nil {
		listener.(*net.UnixListener).SetUnlinkOnClose(true)
	}
	return listener, err
}

func socketAt(path string, bound func() error) (*os.File, error) {
	syscall.ForkLock.RLock()
	fd, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fd)
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, err
	}
	if err = syscall.Bind(fd, &syscall.SockaddrUnix{Name: path}); err == nil {
		err = bound()
	}
	if err == nil {
		err = syscall.Listen(fd, maxClients)
	}
	if err != nil {
		syscall.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), path), nil
}

// removeStale deletes a socket that a killed agent left, and nothing else.
func removeStale(path string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return nil // binding will tell
	}
	if info.Mode().Type() != fs.ModeSocket {
		return fmt.Errorf("%s exists and is not a socket; choose another --socket", path)
	}
	conn, err := net.Dial("unix", path)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return os.Remove(path)
	} else if err == nil {
		conn.Close()
	}
	return fmt.Errorf("the socket %s is in use by another agent; stop that one, or choose another --socket", path)
}

func (n *Node) acceptClients() {
	slots := make(chan struct{}, maxClients)
	for failing := false; ; {
		conn, err := n.listener.Accept()
		if n.ctx.Err() != nil {
			if err == nil {
				conn.Close()
			}
			return
		}
		if err != nil { // out of descriptors, most likely; clients wait in the listen queue
			if !failing {
				n.log.Error().Err(err).Msg("cannot accept clients for now")
			}
			failing = true
			time.Sleep(50 * time.Millisecond)
			continue
		}
		failing = false
		select {
		case slots <- struct{}{}:
			n.clientWork.Go(func() {
				n.serveClient(conn.(*net.UnixConn))
				<-slots
			})
		default:
			refuse(conn, fmt.Sprintf("it already has %d clients, which is the limit", maxClients))
		}
	}
}

func refuse(conn net.Conn, why string) {
	_ = frame.Write(conn, &ipc.Event{Kind: ipc.Refused, Text: why}) // the first write cannot block
	conn.Close()
}

// serveClient reads a client's commands and passes them to the requester.
func (n *Node) serveClient(conn *net.UnixConn) {
	defer conn.Close()
	socket := frame.NewSocket(conn)
	frames := frame.NewReader(socket)
	s := n.greetClient(conn, socket, frames)
	if s == nil {
		return
	}
	c := command{from: s}
	for c.ended == nil {
		if c.ended = frames.Read(&c.Command); c.ended != nil {
			// Only the client's own goodbye shows that its work is over.
			if unsent := s.out.Err(); unsent != nil {
				c.ended = fmt.Errorf("%w: %v", errDropped, unsent)
			} else if c.ended != io.EOF && !errors.Is(c.ended, syscall.ECONNRESET) {
				s.emit(ipc.Event{Kind: ipc.Refused, Text: c.ended.Error()})
				c.ended = fmt.Errorf("%w: %v", errDropped, c.ended)
			}
		} else if c.Op == ipc.OpAcquire {
			if err := c.Request.Check(); err != nil {
				s.emit(ipc.Event{Kind: ipc.Refused, ID: c.ID, Text: err.Error()})
				continue
			}
		}
		if !n.post(c) {
			break
		}
	}
	<-s.out.Done() // the session's end closes it
}

// greetClient returns a new session, or nil if the client is turned away.
func (n *Node) greetClient(conn *net.UnixConn, socket *frame.Socket, frames *frame.Reader) *session {
	var hello ipc.Command
	_ = conn.SetReadDeadline(time.Now().Add(helloWait))
	stop := context.AfterFunc(n.ctx, func() { conn.Close() })
	err := frames.Read(&hello)
	stop()
	_ = conn.SetReadDeadline(time.Time{})
	switch {
	case err != nil || hello.Op != ipc.OpHello:
		refuse(conn, "the first frame must be a hello")
		return nil
	case hello.ID != ipc.Version:
		refuse(conn, fmt.Sprintf("it speaks version %d of the socket protocol, and this client version %d; upgrade the older one", ipc.Version, hello.ID))
		return nil
	}

	out := frame.NewOutbox(socket, socket, clientBacklog)
	s := &session{out: out, tickets: map[uint64]*ticket{}}
	s.pid, s.uid = peerCredentials(conn)
	s.program = ipc.ProgramName(hello.Text)
	queue := frame.Queuer[ipc.Event](out)
	s.emit = func(e ipc.Event) { queue(e); out.Post() }
	s.close = func() {
		_ = conn.SetWriteDeadline(time.Now().Add(time.Second))
		_ = conn.SetReadDeadline(time.Now())
		out.Close()
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ctx.Err() != nil {
		out.Close()
		return nil
	}
	n.sessions[s] = struct{}{}
	s.emit(ipc.Event{Kind: ipc.Welcome, ID: ipc.Version})
	return s
}

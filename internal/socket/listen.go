package socket

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"
)

// checkInterval is how often a listener looks whether its socket is still there.
const checkInterval = 500 * time.Millisecond

// Listener accepts clients at a path. If the socket or its directory is
// deleted, it makes them again.
type Listener struct {
	path     string
	accepted chan accepted
	open     context.Context
	cancel   context.CancelFunc
	tasks    sync.WaitGroup

	mu  sync.Mutex
	err error
}

type accepted struct {
	conn net.Conn
	err  error
}

// Listen opens the socket for its owner and, if one is named, a group.
func Listen(path, group string) (*Listener, error) { return usualPlaces().listen(path, group) }

func (p places) listen(path, group string) (*Listener, error) {
	main := spec{path: path, group: group, ownDir: !p.root && path == p.defaultSocket()}
	if group != "" {
		gid, err := lookupGroup(group)
		if err != nil {
			return nil, err
		}
		main.gid = gid
	}
	socket, err := main.listen()
	if err != nil {
		return nil, err
	}
	l := &Listener{path: path, accepted: make(chan accepted)}
	l.open, l.cancel = context.WithCancel(context.Background())
	l.tasks.Go(func() { l.keep(main, socket, l.setErr) })

	if !p.root && path == p.runtimeSocket() {
		// The agent serves without its spare socket for as long as it must, or
		// any user could stop it by taking the directory in /tmp.
		spare := spec{path: p.spareSocket(), group: group, gid: main.gid, ownDir: true}
		socket, _ := spare.listen()
		l.tasks.Go(func() { l.keep(spare, socket, func(error) {}) })
	}
	return l, nil
}

// keep serves a socket, which may be nil at first, until Close. It replaces the
// socket whenever its file is gone, and reports the result of each check.
func (l *Listener) keep(s spec, socket *bound, report func(error)) {
	l.serve(socket)
	ticker := time.NewTicker(checkInterval)
	defer ticker.Stop()
	for {
		select {
		case <-l.open.Done():
			if socket != nil {
				socket.Close()
			}
			return
		case <-ticker.C:
		}
		if socket != nil && socket.inPlace() {
			report(nil)
			continue
		}
		replacement, err := s.listen()
		report(err)
		if err != nil {
			continue
		}
		if socket != nil {
			socket.Close()
		}
		socket = replacement
		l.serve(socket)
	}
}

// serve passes a socket's connections to Accept until the socket is closed.
func (l *Listener) serve(socket *bound) {
	if socket == nil {
		return
	}
	l.tasks.Go(func() {
		for {
			conn, err := socket.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			}
			select {
			case l.accepted <- accepted{conn, err}:
			case <-l.open.Done():
				if err == nil {
					conn.Close()
				}
				return
			}
		}
	})
}

// Accept waits for a client, and returns a [*net.UnixConn].
func (l *Listener) Accept() (net.Conn, error) {
	select {
	case a := <-l.accepted:
		return a.conn, a.err
	case <-l.open.Done():
		return nil, net.ErrClosed
	}
}

// Addr returns the socket's path.
func (l *Listener) Addr() net.Addr { return &net.UnixAddr{Net: "unix", Name: l.path} }

// Close removes the socket. Connections that Accept has returned stay open.
func (l *Listener) Close() error {
	l.cancel()
	l.tasks.Wait()
	return nil
}

// Err returns why clients cannot reach the listener at its path now, if they cannot.
func (l *Listener) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil {
		return nil
	}
	return fmt.Errorf("the file is gone, and cannot be made again: %w", l.err)
}

func (l *Listener) setErr(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.err = err
}

package netio

import (
	"io"
	"sync"
	"syscall"

	"github.com/ralock/ralock/internal/list"
)

// Lobby bounds the connections that have yet to prove something. When it is full, a
// new one closes the oldest, so that idle strangers cannot keep others out.
type Lobby struct {
	mu     sync.Mutex
	room   int
	guests list.List[guest]
}

// NewLobby returns a lobby for so many connections.
func NewLobby(size int) *Lobby { return &Lobby{room: size} }

// Enter counts conn until leave is called.
func (l *Lobby) Enter(conn io.Closer) (leave func()) {
	g := &guest{conn: conn}
	g.Value = g
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.room == 0 {
		oldest := l.guests.Front()
		oldest.conn.Close()
		l.removeLocked(oldest)
	}
	l.guests.Push(&g.Link)
	l.room--
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.removeLocked(g)
	}
}

type guest struct {
	list.Link[guest]
	conn io.Closer
}

func (l *Lobby) removeLocked(g *guest) {
	if g.Listed() {
		l.guests.Remove(&g.Link)
		l.room++
	}
}

// MaxFiles returns how many descriptors this process may have, up to a million.
func MaxFiles() int {
	files := syscall.Rlimit{Cur: 1024}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) // a failure leaves the usual limit
	return int(min(files.Cur, 1<<20))
}

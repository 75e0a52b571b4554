package clientagent

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/local"
	"github.com/ralock/ralock/internal/remote"
)

// patience is how long a member gets to read a client's commands.
const patience = 10 * time.Second

// serve connects a client to a member, until either leaves.
func (a *Agent) serve(c *local.Client) {
	member, err := a.connect(c)
	if err != nil {
		_ = frame.Write(c.Socket, refusal(c, err)) // the first write cannot block
		return
	}
	defer member.Socket.Close()
	defer context.AfterFunc(a.ctx, func() {
		member.Socket.Close()
		c.Socket.Close()
	})()

	events := &sharedWriter{to: c.Socket}
	var left atomic.Bool
	var commands sync.WaitGroup
	commands.Go(func() {
		a.passCommands(c, member, events)
		left.Store(true)
		// Closing with events unread would reset the connection, and could lose a release.
		_ = member.Socket.SetReadDeadline(time.Now().Add(patience))
		_ = c.Socket.SetWriteDeadline(time.Now())
		_ = member.Stream.CloseWrite()
	})
	passEvents(member, c, events)
	if !left.Load() {
		a.loss.Store(&loss{member.Addr, time.Now()})
	}
	member.Socket.Close()
	c.Socket.Close()
	commands.Wait()
}

// connect says hello for a client. Its user and pid are the kernel's word, not its own.
func (a *Agent) connect(c *local.Client) (*remote.Conn, error) {
	if c.UID < 0 {
		return nil, errors.New("the kernel does not say which user this client is")
	}
	hello := ipc.Command{
		Op: ipc.OpHello, ID: c.Hello.ID, Text: ipc.ProgramName(c.Hello.Text),
		PID: c.PID, Host: a.config.Host, User: local.UserName(c.UID),
	}
	return a.dial(a.ctx, &hello, a.wish())
}

func refusal(c *local.Client, why error) *ipc.Event {
	e := &ipc.Event{Kind: ipc.Unavailable, Text: why.Error()}
	switch {
	case c.Hello.ID == ipc.Version1:
		e.Kind = ipc.Refused
	case errors.Is(why, remote.ErrDenied):
		e.Kind = ipc.Denied
	}
	return e
}

// passCommands passes on whole frames, so that it can add one of its own at the end.
func (a *Agent) passCommands(c *local.Client, member *remote.Conn, events io.Writer) {
	connected, cancel := context.WithCancel(a.ctx)
	defer cancel()
	out := batch{to: member.Stream}
	var command ipc.Command
	for detached := false; ; {
		err := c.Frames.Read(&command)
		switch {
		case err == nil && isRestart(&command):
			a.startRestart(connected, c, events, command.ID)
		case err == nil:
			detached = detached || command.Op == ipc.OpDetach
			if c.HasOwnPIDs() {
				command.Request.PID = 0
			}
			out.Append(&command)
			if c.Frames.More() {
				continue
			}
		case errors.Is(err, frame.ErrMalformed):
			_ = c.Socket.SetWriteDeadline(time.Now().Add(time.Second))
			_, _ = events.Write(frame.Marshal(&ipc.Event{Kind: ipc.Refused, Text: err.Error()}))
		case c.IsGone(err) && !detached:
			out.Append(&ipc.Command{Op: ipc.OpGone}) // without it, the locks outlast their lease
		}
		_ = member.Socket.SetWriteDeadline(time.Now().Add(patience))
		if out.flush() != nil || err != nil {
			return
		}
	}
}

// passEvents reads the member to its end, even if the client no longer listens, since
// the client's last commands may yet have to pass.
func passEvents(member *remote.Conn, c *local.Client, events io.Writer) {
	out, event := batch{to: events}, member.Welcome
	event.ID = c.Hello.ID // over TLS it comes in the newest form
	for {
		out.Append(&event)
		if !member.Frames.More() && out.flush() != nil {
			out.to = io.Discard
		}
		if member.Frames.Read(&event) != nil {
			return
		}
	}
}

// sharedWriter keeps the writes of several goroutines apart.
type sharedWriter struct {
	mu sync.Mutex
	to io.Writer
}

func (w *sharedWriter) Write(frames []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.to.Write(frames)
}

// batch gathers the frames that arrived together into one write.
type batch struct {
	frame.Buffer
	to io.Writer
}

func (b *batch) flush() error {
	_, err := b.to.Write(b.Swap(nil))
	return err
}

package guard

import (
	"io"
	"os"
	"syscall"

	"github.com/ralock/ralock/internal/frame"
)

// link is one end of a socket pair between run and its guardian. Its end tells
// each that the other has died.
type link int

// newLink returns both ends, closed on exec. Nothing else may fork meanwhile.
func newLink() (near, far link, err error) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return 0, 0, os.NewSyscallError("socketpair", err)
	}
	syscall.CloseOnExec(fds[0])
	syscall.CloseOnExec(fds[1])
	return link(fds[0]), link(fds[1]), nil
}

// Read accepts any descriptor that comes with the bytes, and leaves it open
// for the life of the process.
func (l link) Read(p []byte) (int, error) {
	rights := make([]byte, syscall.CmsgSpace(4))
	for {
		n, _, _, _, err := syscall.Recvmsg(int(l), p, rights, 0)
		switch {
		case err == syscall.EINTR:
		case err != nil:
			return 0, err
		case n == 0:
			return 0, io.EOF
		default:
			return n, nil
		}
	}
}

// send writes one frame, and passes a duplicate of each descriptor with it.
func (l link) send(b frame.Body, fds ...int) error {
	var rights []byte
	if len(fds) > 0 {
		rights = syscall.UnixRights(fds...)
	}
	for rest := frame.Marshal(b); len(rest) > 0; {
		n, err := syscall.SendmsgN(int(l), rest, rights, nil, 0)
		if err == nil {
			rest, rights = rest[n:], nil
		} else if err != syscall.EINTR {
			return err
		}
	}
	return nil
}

func (l link) close() { _ = syscall.Close(int(l)) }

// receive yields the frames of r on a channel, which it closes at their end.
func receive[T any, P interface {
	*T
	frame.Body
}](r *frame.Reader) <-chan T {
	out := make(chan T, 8)
	go func() {
		defer close(out)
		var m T
		for r.Read(P(&m)) == nil {
			out <- m
		}
	}()
	return out
}

// begin is run's first message: it is ready to outlive the guardian, and to
// pass on signals.
type begin struct{ run int }

func (m *begin) Fields(c *frame.Codec) { frame.Uint(c, &m.run) }

// relayed is a signal that run received.
type relayed struct {
	signal syscall.Signal
	// toGroup says that the whole process group got it, as from Ctrl-C.
	toGroup bool
}

func (m *relayed) Fields(c *frame.Codec) {
	frame.Uint(c, &m.signal)
	c.Bool(&m.toGroup)
}

// report is what the guardian tells run.
type report struct {
	kind   reportKind
	number int
	text   string
}

type reportKind uint8

const (
	// The guardian prints nothing itself: a full pipe or a paused terminal
	// would block it just when the command has to be stopped.
	notice      reportKind = iota // text is for the user
	granted                       // comes with the connection to the agent
	started                       // number is the command's pid
	interrupted                   // SIGINT ended the command, or the wait
	finished                      // number is the exit status
)

func (m *report) Fields(c *frame.Codec) {
	frame.Uint(c, &m.kind)
	frame.Uint(c, &m.number)
	c.String(&m.text, frame.MaxSize)
}

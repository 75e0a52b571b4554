package guard

import (
	"fmt"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/ralock/ralock/internal/frame"
)

// link is one end of a socket pair between run and its guardian. Its end tells
// each that the other has died.
type link struct{ conn *net.UnixConn }

// openLink takes over a descriptor.
func openLink(fd int) (link, error) {
	file := os.NewFile(uintptr(fd), "link")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return link{}, err
	}
	unixConn, ok := conn.(*net.UnixConn)
	if !ok {
		return link{}, syscall.ENOTSOCK
	}
	return link{unixConn}, nil
}

// Read accepts any descriptor that comes with the bytes, and leaves it open
// for the life of the process.
func (l link) Read(p []byte) (int, error) {
	n, _, _, _, err := l.conn.ReadMsgUnix(p, make([]byte, syscall.CmsgSpace(4)))
	return max(n, 0), err
}

// send writes one frame, and passes a duplicate of each descriptor with it.
func (l link) send(b frame.Body, fds ...int) error {
	var rights []byte
	if len(fds) > 0 {
		rights = syscall.UnixRights(fds...)
	}
	bytes := frame.Marshal(b)
	n, _, err := l.conn.WriteMsgUnix(bytes, rights, nil)
	if err == nil && n < len(bytes) {
		_, err = l.conn.Write(bytes[n:])
	}
	return err
}

// say has run print a notice.
func (l link) say(format string, args ...any) {
	const limit = 4 << 10 // all notices fit in the link's buffer, so a frozen run blocks nothing
	text := fmt.Sprintf(format, args...)
	_ = l.send(&report{kind: notice, text: text[:min(len(text), limit)]})
}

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
type begin struct {
	run int // its pid
	// waited is how long the job has been in line, if its turn has come; see [shortWait].
	waited time.Duration
	// callerSetsProcs says that [procsVariable] is for the command, and not run's addition.
	callerSetsProcs bool
}

func (m *begin) Fields(c *frame.Codec) {
	frame.Uint(c, &m.run)
	frame.Uint(c, &m.waited)
	c.Bool(&m.callerSetsProcs)
}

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
	notice   reportKind = iota // text is for the user
	retired                    // run is to keep the place in line; number is the milliseconds waited
	inLine                     // run can give that place up
	granted                    // comes with the connection to the agent, if that can be shared
	started                    // number is the command's pid
	finished                   // number is the exit status
)

func (m *report) Fields(c *frame.Codec) {
	frame.Uint(c, &m.kind)
	frame.Uint(c, &m.number)
	c.String(&m.text, frame.MaxSize)
}

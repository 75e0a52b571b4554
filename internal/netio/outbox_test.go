package netio

import (
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/ralock/ralock/internal/frame"
)

// socketPair returns the ends of a connection that holds little.
func socketPair(t *testing.T) (near, far *Socket) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		t.Fatal(err)
	}
	end := func(fd int) *Socket {
		_ = syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_SNDBUF, 4096)
		file := os.NewFile(uintptr(fd), "")
		defer file.Close()
		conn, err := net.FileConn(file)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		return NewSocket(conn)
	}
	return end(fds[0]), end(fds[1])
}

func TestAnOutboxKeepsOrderAndNeverBlocks(t *testing.T) {
	near, far := socketPair(t)
	out := NewOutbox(near, near, 4096)
	for i := range 200 {
		out.Queue(&sample{small: uint8(i)})
		out.Post()
	}
	r, got := frame.NewReader(far), sample{}
	for i := range 200 {
		if err := r.Read(&got); err != nil || int(got.small) != i {
			t.Fatalf("frame %d is %+v: %v", i, got, err)
		}
	}
	for range 100_000 { // and now nobody reads
		out.Queue(&got)
		out.Flush()
	}
	if <-out.Done(); !errors.Is(out.Err(), ErrBacklog) {
		t.Errorf("got %v", out.Err())
	}
}

func TestAnUrgentFrameOvertakesABacklog(t *testing.T) {
	near, far := socketPair(t)
	out := NewOutbox(near, near, 1<<30)
	defer out.Close()
	const backlog, size = 2000, 1000
	for range backlog {
		out.Queue(&sample{text: strings.Repeat("x", size)})
	}
	out.Flush()
	r, got, urgentAt := frame.NewReader(far), sample{}, -1
	for i := range backlog + 1 {
		if err := r.Read(&got); err != nil {
			t.Fatal(err)
		}
		if i == 100 {
			out.QueueAhead(&sample{small: 1})
			out.Flush()
		} else if got.small == 1 {
			urgentAt = i
		}
	}
	if urgentAt < 0 || urgentAt > 100+3*pieceSize/size {
		t.Errorf("it came as frame %d", urgentAt)
	}
}

func TestWhatAFlushCannotWriteFollowsByItself(t *testing.T) {
	near, far := socketPair(t)
	out, want := NewOutbox(near, near, 1<<30), sample{text: strings.Repeat("x", 50_000)}
	defer out.Close()
	out.Queue(&want)
	out.Flush()
	if got := (sample{}); frame.NewReader(far).Read(&got) != nil || got != want {
		t.Errorf("got %d bytes", len(got.text))
	}
}

func TestSendersThatFlushAndPostAtOnceLoseNothing(t *testing.T) {
	const senders, each = 4, 2000
	near, far := socketPair(t)
	out := NewOutbox(near, near, 1<<30)
	go func() {
		var sending sync.WaitGroup
		for id := range senders {
			sending.Go(func() {
				random := rand.New(rand.NewPCG(1, uint64(id)))
				for i := range each {
					out.Queue(&sample{uint8(id), strconv.Itoa(i) + strings.Repeat(" ", random.IntN(1<<random.IntN(14)))})
					[]func(){out.Flush, out.Flush, out.Post}[random.IntN(3)]()
				}
			})
		}
		sending.Wait()
		<-out.Close()
		near.Close()
	}()
	var next [senders]int
	r, got := frame.NewReader(far), sample{}
	for range senders * each {
		if err := r.Read(&got); err != nil || strings.TrimSpace(got.text) != strconv.Itoa(next[got.small]) {
			t.Fatalf("after %v came %.10q from %d: %v", next, got.text, got.small, err)
		}
		next[got.small]++
	}
	if err := r.Read(&got); err != io.EOF {
		t.Errorf("at the end: %v", err)
	}
}

func TestAnEndThatHungUpIsStillReadToItsLastFrame(t *testing.T) {
	near, far := socketPair(t)
	_ = frame.Write(far, &sample{small: 7})
	far.Close()
	out := NewOutbox(near, near, 4096)
	out.Queue(&sample{})
	out.Flush()
	<-out.Done()
	if got := (sample{}); frame.NewReader(near).Read(&got) != nil || got.small != 7 || out.Err() != nil {
		t.Errorf("read %+v, and the outbox says %v", got, out.Err())
	}
}

func TestAnyOtherFailedWriteClosesTheSocket(t *testing.T) {
	near, _ := socketPair(t)
	_, broken := io.Pipe()
	broken.Close()
	out := NewOutbox(broken, near, 4096)
	out.Queue(&sample{})
	out.Flush()
	<-out.Done()
	if _, err := near.Peek(); !errors.Is(err, net.ErrClosed) || out.Err() != io.ErrClosedPipe {
		t.Errorf("a read gives %v, and the outbox says %v", err, out.Err())
	}
}

type sample struct {
	small uint8
	text  string
}

func (s *sample) Fields(c *frame.Codec) {
	frame.Uint(c, &s.small)
	c.String(&s.text, frame.MaxSize)
}

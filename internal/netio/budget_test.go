package netio

import (
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestABudgetDropsOnlyThoseThatDoNotRead(t *testing.T) {
	const limit = 2 << 20
	budget := NewBudget(limit)
	open := func() (*Outbox, io.Reader) {
		fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
		if err != nil {
			t.Fatal(err)
		}
		near, far := os.NewFile(uintptr(fds[0]), ""), os.NewFile(uintptr(fds[1]), "")
		defer near.Close()
		conn, err := net.FileConn(near)
		if err != nil {
			t.Fatal(err)
		}
		socket := NewSocket(conn)
		out := NewOutbox(socket, socket, 1<<30)
		budget.Add(out)
		t.Cleanup(func() {
			far.Close()
			conn.Close()
			<-out.Close()
		})
		return out, far
	}
	reader, far := open()
	go io.Copy(io.Discard, far)
	text := sample{text: strings.Repeat("x", 50_000)}
	var stalled []*Outbox
	for range 20 {
		out, _ := open()
		stalled = append(stalled, out)
		for range 20 {
			out.Queue(&text)
			out.Post()
			reader.Queue(&text)
			reader.Post()
			if full := reader.Full(); full != nil {
				<-full
			}
		}
		if used := budget.used.Load(); used > limit {
			t.Fatalf("%d bytes are unsent", used)
		}
	}
	if reader.Err() != nil || !errors.Is(stalled[0].Err(), ErrBacklog) {
		t.Errorf("the reader has %v, and the first to stall %v", reader.Err(), stalled[0].Err())
	}
}

package main

import (
	"bytes"
	"context"
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// startProxy passes TCP and UDP from front to back and back again, each way
// after a delay, until ctx ends.
func startProxy(ctx context.Context, front, back string, delay time.Duration) error {
	streams, err := net.Listen("tcp", front)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { streams.Close() })
	packets, err := net.ListenPacket("udp", front)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { packets.Close() })
	go proxyStreams(streams, back, delay)
	go proxyPackets(packets, back, delay)
	return nil
}

func proxyStreams(front net.Listener, back string, delay time.Duration) {
	for {
		near, err := front.Accept()
		if err != nil {
			return
		}
		far, err := net.Dial("tcp", back)
		if err != nil {
			near.Close()
			continue
		}
		for _, ends := range [][2]net.Conn{{near, far}, {far, near}} {
			go func() {
				line := newDelayLine(delay)
				defer line.close()
				line.carry(ends[0], func(data []byte) { _, _ = ends[1].Write(data) }) // the other direction sees a failure
				line.later(func() { ends[1].Close() })
			}()
		}
	}
}

// proxyPackets gives each sender a socket of its own, so that answers find their way back.
func proxyPackets(front net.PacketConn, back string, delay time.Duration) {
	line, routes := newDelayLine(delay), map[string]net.Conn{}
	defer line.close()
	buffer := make([]byte, 64<<10)
	for {
		n, sender, err := front.ReadFrom(buffer)
		if err != nil {
			return
		}
		far := routes[sender.String()]
		if far == nil {
			if far, err = net.Dial("udp", back); err != nil {
				continue
			}
			defer far.Close()
			routes[sender.String()] = far
			go func() {
				answers := newDelayLine(delay)
				defer answers.close()
				answers.carry(far, func(data []byte) { _, _ = front.WriteTo(data, sender) })
			}()
		}
		data := bytes.Clone(buffer[:n])
		line.later(func() { _, _ = far.Write(data) })
	}
}

// delayLine does things in order, each a fixed time after it was asked to.
type delayLine struct {
	delay time.Duration
	queue chan delayed
}

type delayed struct {
	due time.Time
	do  func()
}

func newDelayLine(delay time.Duration) delayLine {
	line := delayLine{delay, make(chan delayed, 1024)}
	go func() {
		for next := range line.queue {
			// Go's timers can be a millisecond late, which is the whole of a short delay.
			for wait := time.Until(next.due); wait > 0; wait = time.Until(next.due) {
				timeout := unix.NsecToTimeval(int64(wait))
				_, _ = unix.Select(0, nil, nil, nil, &timeout)
			}
			next.do()
		}
	}()
	return line
}

func (l delayLine) later(do func()) { l.queue <- delayed{time.Now().Add(l.delay), do} }

func (l delayLine) close() { close(l.queue) }

// carry delivers whatever comes from a connection, until that fails.
func (l delayLine) carry(from net.Conn, deliver func([]byte)) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		data := bytes.Clone(buffer[:n])
		l.later(func() { deliver(data) })
	}
}

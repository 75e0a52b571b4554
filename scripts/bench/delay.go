package main

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"runtime"
	"time"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/bench"
	"github.com/ralock/ralock/internal/testcluster/launch"
)

// delay counts the round trips that an entry and a handoff take over slow links.
func delay(l *lab, r *report) error {
	// A proxy sleeps in the kernel, where it must not keep other goroutines waiting.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(32))

	t := table{{"Delay each way", "Round trip", "Algorithm", "First entry", "In round trips", "Handoff gap", "In round trips"}}
	for _, oneWay := range []time.Duration{time.Millisecond, 20 * time.Millisecond} {
		for _, algorithm := range algorithms {
			err := l.aside(func(l *lab) error {
				c, err := newCluster(l, algorithm, hosts+1, oneWay) // so that no client is on a coordinator
				if err != nil {
					return err
				}
				trip, err1 := roundTrip(l, oneWay)
				fresh, err2 := c.measure(bench.Fresh, client.Request{}, l.duration, l.rounds)
				handoff, err3 := c.measure(bench.Handoff, client.Request{}, l.duration, l.rounds)
				trips := func(d time.Duration) string { return fmt.Sprintf("%.2f", d.Seconds()/trip.Seconds()) }
				t.add(bench.Time(oneWay), bench.Time(trip), algorithm,
					bench.Time(fresh.P50), trips(fresh.P50), bench.Time(handoff.Gap), trips(handoff.Gap))
				return cmp.Or(err1, err2, err3)
			})
			if err != nil {
				return err
			}
		}
	}
	r.add("delay", t.String())
	return nil
}

// roundTrip times an echo through a proxy, which adds a little of its own.
func roundTrip(l *lab, oneWay time.Duration) (time.Duration, error) {
	front, back := launch.FreeAddress(), launch.FreeAddress()
	server, err := net.Listen("tcp", back)
	if err != nil {
		return 0, err
	}
	defer server.Close()
	go func() {
		if conn, err := server.Accept(); err == nil {
			defer conn.Close()
			_, _ = io.Copy(conn, conn)
		}
	}()
	if err := startProxy(l.ctx, front, back, oneWay); err != nil {
		return 0, err
	}
	conn, err := net.Dial("tcp", front)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	times, message := make([]time.Duration, 31), make([]byte, 40)
	for i := range times {
		began := time.Now()
		_, _ = conn.Write(message) // the read reports a failure
		if _, err := io.ReadFull(conn, message); err != nil {
			return 0, err
		}
		times[i] = time.Since(began)
	}
	return bench.Median(times), nil
}

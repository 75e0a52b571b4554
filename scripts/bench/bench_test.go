package main

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/ralock/ralock/internal/bench"
	"github.com/ralock/ralock/internal/testcluster/launch"
)

func TestFillReplacesOnlyItsRegions(t *testing.T) {
	r := newReport(io.Discard)
	r.add("a", "new")
	const other = "\n<!-- bench:b -->\nkept\n<!-- /bench -->\n"
	got, err := r.fill("top\n<!-- bench:a -->\nold\n<!-- /bench -->" + other)
	if want := "top\n<!-- bench:a -->\nnew\n\n<!-- /bench -->" + other; got != want || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := r.fill("<!-- bench:a -->\nprose" + other); err == nil {
		t.Error("a region with no end swallowed the next one")
	}
}

func TestTargetsUseTheBestPeerThatQualifies(t *testing.T) {
	s := scores{results: map[string]map[*system]bench.Result{
		"contended": {
			viaAgent:     {Rate: 4999, CPU: 100},
			acknowledged: {Rate: 1100},
			zooKeeper:    {Rate: 500, CPU: 300},
			redlock:      {Rate: 1000, CPU: 600},
			postgres:     {Rate: 9000, CPU: 50}, // not fault tolerant
		},
		"handoff": {embedded: {Gap: 100}, redlock: {Gap: 400}, etcd: {}},
	}}
	got := strings.Join(strings.Fields(s.targets()), " ")
	for _, want := range []string{
		"| contended: rate | local | 4.99x Redlock | 5x | **missed** |",
		"| contended: CPU | local | 3.00x ZooKeeper | 3x | met |",
		"| contended: rate | local | 0.55x One PostgreSQL | 1x | **missed** |",
		"| contended: rate | acknowledged | 1.10x Redlock | 1x | met |",
		"| handoff: gap | embedded | 4.00x Redlock | 4x | met |",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in\n%s", want, s.targets())
		}
	}
}

func TestVerdictsAreOnlyForTheTerminal(t *testing.T) {
	var terminal strings.Builder
	r := newReport(&terminal)
	r.addJudged("a", table{{"Size", "Target", "Rate", "Verdict"}, {"3", "9", "8", "missed"}})
	if want := (table{{"Size", "Rate"}, {"3", "8"}}).String(); r.pieces["a"] != want || !strings.Contains(terminal.String(), "missed") {
		t.Errorf("the page gets\n%s\nand the terminal\n%s", r.pieces["a"], &terminal)
	}
}

func TestProxyDelaysBothWays(t *testing.T) {
	const oneWay = 5 * time.Millisecond
	err := withLab(t.Context(), options{}, func(l *lab) error {
		if trip, err := roundTrip(l, oneWay); err != nil || trip < 2*oneWay {
			t.Errorf("TCP: %v, %v", trip, err)
		}
		front, back := launch.FreeAddress(), launch.FreeAddress()
		server, err := net.ListenPacket("udp", back)
		if err != nil {
			return err
		}
		defer server.Close()
		go func() {
			packet := make([]byte, 16)
			if n, sender, err := server.ReadFrom(packet); err == nil {
				_, _ = server.WriteTo(packet[:n], sender)
			}
		}()
		if err := startProxy(l.ctx, front, back, oneWay); err != nil {
			return err
		}
		conn, err := net.Dial("udp", front)
		if err != nil {
			return err
		}
		defer conn.Close()
		began, echo := time.Now(), make([]byte, 4)
		_ = conn.SetDeadline(began.Add(bench.Patience))
		_, _ = conn.Write([]byte("ping"))
		if _, err := conn.Read(echo); err != nil || string(echo) != "ping" || time.Since(began) < 2*oneWay {
			t.Errorf("UDP: %q after %v, %v", echo, time.Since(began), err)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

// TestMain lets the test binary be a worker.
func TestMain(m *testing.M) {
	if os.Getenv(workerVariable) != "" {
		main()
		return
	}
	m.Run()
}

func TestEmbeddedNodesHandOffAcrossProcesses(t *testing.T) {
	err := withLab(t.Context(), options{}, func(l *lab) error {
		c, err := hire(l, embedded)
		if err != nil {
			return err
		}
		for range 100 {
			if r, err := c.run(bench.Handoff.Plan(prefix, 100*time.Millisecond)); err != nil || r.Gap > 0 {
				return err
			}
		}
		t.Error("no worker saw another's release")
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestAMissingPeerIsSkippedAndNamed(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	err := withLab(t.Context(), options{systems: []string{"etcd", "redlock"}}, func(l *lab) error {
		crews, lineUp, err := hireAll(l)
		if len(crews) > 0 || !strings.Contains(lineUp, "skipped: etcd, Redlock.") {
			t.Errorf("%d crews, and %q", len(crews), lineUp)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

// flaky is a client whose tenth to twelfth locks fail, each after a delay.
type flaky struct {
	delay time.Duration
	names map[string]bool
	locks int
}

func (f *flaky) Lock(_ context.Context, name string) error {
	f.names[name] = true
	f.locks++
	if f.locks >= 10 && f.locks <= 12 {
		time.Sleep(f.delay)
		return errors.New("no leader")
	}
	return nil
}

func (f *flaky) Unlock() error { return nil }

func TestAStallSpansFailedAttempts(t *testing.T) {
	f := &flaky{delay: 20 * time.Millisecond, names: map[string]bool{}}
	var longest time.Duration
	for f.locks < 13 { // a busy machine may need several probes to get there
		now := time.Now()
		longest = max(longest, probe{From: now, Until: now.Add(f.delay)}.run(f))
	}
	if longest < 3*f.delay || len(f.names) != f.locks {
		t.Errorf("a stall of %v, and %d names for %d locks", longest, len(f.names), f.locks)
	}
}

func TestTheHeadlineHasTheDefaultsAndTheirStalls(t *testing.T) {
	summary := table{{"Locks", "fresh"}, {viaTLS.title, "2"}, {acknowledged.title, "1"}, {oneRedis.label(), "3"}}
	got := headline(summary, map[string]time.Duration{viaTLS.title: time.Second})
	want := table{{"Locks", "fresh", "stall after a crash"}, {viaTLS.title, "2", "1.0 s"}, {oneRedis.label(), "3", "-"}}
	if got.String() != want.String() {
		t.Errorf("got\n%s", got)
	}
}

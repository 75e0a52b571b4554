package bench

import (
	"context"
	"errors"
	"math"
	"sync"
	"testing"
	"time"
)

// service is a correct lock service, with one lock for all names.
type service struct {
	mu    sync.Mutex
	names map[string]int
}

func (s *service) Lock(_ context.Context, name string) error {
	s.mu.Lock()
	s.names[name]++
	return nil
}

func (s *service) Unlock() error { s.mu.Unlock(); return nil }

func (s *service) clients() []Client {
	s.names = map[string]int{}
	clients := make([]Client, MaxClients)
	for i := range clients {
		clients[i] = s
	}
	return clients
}

// lockFunc is a service that excludes nobody.
type lockFunc func(context.Context) error

func (f lockFunc) Lock(ctx context.Context, _ string) error { return f(ctx) }
func (f lockFunc) Unlock() error                            { return nil }

func TestEveryEntryIsCountedOnTheRightNames(t *testing.T) {
	for _, w := range Standard {
		var s service
		r, err := Measure(t.Context(), w.Plan("p-", 20*time.Millisecond), s.clients())
		grants := 0
		for _, n := range s.names {
			grants += n
		}
		if err != nil || r.Overlaps != 0 || r.Entries != uint64(grants) || grants < w.Clients || r.P50 == 0 {
			t.Errorf("%s: %+v, %v after %d grants", w.Name, r, err, grants)
		}
		if w.Names == 0 && len(s.names) != grants || w.Names > 0 && len(s.names) > w.Names {
			t.Errorf("%s used %d names for %d grants", w.Name, len(s.names), grants)
		}
	}
}

func TestABrokenLockIsCaught(t *testing.T) {
	open := lockFunc(func(context.Context) error { return nil })
	for range 100 {
		r, _ := Measure(t.Context(), Handoff.Plan("", 50*time.Millisecond), []Client{open, open, open})
		if r.Overlaps > 0 {
			return
		}
	}
	t.Error("no overlap was seen")
}

func TestPartsShareABoard(t *testing.T) {
	var (
		s     service
		board Board
		parts sync.WaitGroup
	)
	clients, plan := s.clients(), Crowded.Plan("", 10*time.Millisecond)
	for first := range 3 {
		parts.Go(func() {
			if err := Run(t.Context(), plan, &board, clients[:8], first, 3); err != nil {
				t.Error(err)
			}
		})
	}
	parts.Wait()
	for id := range board.tallies {
		if played := board.tallies[id].entries > 0; played != (id < plan.Clients) {
			t.Errorf("client %d played: %v", id, played)
		}
	}
}

func TestTheFirstErrorEndsARun(t *testing.T) {
	broken := errors.New("broken")
	waits := lockFunc(func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() })
	fails := lockFunc(func(context.Context) error { return broken })
	if _, err := Measure(t.Context(), Contended.Plan("", time.Hour), []Client{waits, fails, waits}); err != broken {
		t.Errorf("got %v", err)
	}
}

func TestResultArithmetic(t *testing.T) {
	var b Board
	b.tallies[0].timed, b.tallies[1].timed, b.tallies[2].timed = 50, 125, 125
	for range 30 {
		b.tallies[1].gaps.add(40)
	}
	r := b.Result(Plan{Workload: Contended, Duration: 2 * time.Second})
	if want := (Result{Rate: 150, Skew: 0.5, Turns: 0.1, Gap: 40}); r != want {
		t.Errorf("got %+v, want %+v", r, want)
	}
	got := Combine([]Result{{Rate: 9, Overlaps: 1}, {Rate: 1}, {Rate: 2}})
	if want := (Result{Rate: 2, Overlaps: 1}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestQuantilesAreWithinOnePercent(t *testing.T) {
	for unit := time.Nanosecond; unit < time.Second; unit *= 7 {
		var h histogram
		for i := range time.Duration(1000) {
			h.add((i + 1) * unit)
		}
		for _, q := range []float64{0.001, 0.5, 0.99, 1} {
			if got, want := float64(h.quantile(q)), q*1000*float64(unit); math.Abs(got/want-1) > 0.01 {
				t.Errorf("quantile %v is %v, want %v", q, got, want)
			}
		}
		h.add(math.MaxInt64) // out of range, and still counted
		h.add(-1)
		if h.count() != 1002 {
			t.Errorf("counted %d", h.count())
		}
	}
}

func TestFormats(t *testing.T) {
	for want, got := range map[string]string{
		"999":                     Count(999),
		"1,234,568":               Count(1234567.8),
		"0.35 µs":                 Time(350),
		"85 µs":                   Time(85200),
		"1.5 ms":                  Time(1500 * time.Microsecond),
		"6.0 s":                   Time(6 * time.Second),
		"48 clients, 1,000 names": Spread.About(),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

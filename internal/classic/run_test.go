package classic

import (
	"errors"
	"reflect"
	"testing"
	"time"

	"github.com/ralock/ralock/internal/lock"
)

func config(a Algorithm, nodes int, load Load) Config {
	return Config{Algorithm: a, Nodes: nodes, Load: load, Entries: 60, Hold: 2 * Latency, Seed: 1}
}

func mustRun(t *testing.T, c Config) *Result {
	t.Helper()
	r, err := Run(c)
	if err != nil {
		t.Fatalf("%v in %+v", err, c)
	}
	return r
}

func TestCountedMessagesMatchTheFormulas(t *testing.T) {
	for _, n := range []int{2, 3, 5, 16, 64} {
		for _, row := range []struct {
			algorithm Algorithm
			loads     []Load
			perEntry  int
		}{
			{Lamport, Loads(), 3 * (n - 1)},
			{Textbook, Loads(), 2 * (n - 1)},
			{Broadcast, Loads(), n},
			{RA, []Load{Full}, 2 * (n - 1)},
			{Timed, []Load{Lone, Low}, n - 1},
			{TimedBroadcast, []Load{Lone, Low}, 1},
			{Central, []Load{Lone}, 3},
			{Ring, []Load{Full}, 1},
			{Ring, []Load{Lone}, n},
		} {
			for _, load := range row.loads {
				if r := mustRun(t, config(row.algorithm, n, load)); r.Messages != row.perEntry*r.Entries {
					t.Errorf("%s, %d nodes, %s: %v an entry, want %d", row.algorithm.Name, n, load, r.PerEntry(r.Messages), row.perEntry)
				}
			}
		}

		if r := mustRun(t, config(RA, n, Lone)); r.Messages != 2*(n-1) {
			t.Errorf("ra, %d nodes: a lone node sent %d, but only its first entry should cost", n, r.Messages)
		}
		if r := mustRun(t, config(RA, n, Low)); r.Messages <= 2*(n-1) || r.Messages >= 2*(n-1)*r.Entries {
			t.Errorf("ra, %d nodes: %d messages at low load", n, r.Messages)
		}
		for _, load := range Loads() {
			r, want := mustRun(t, config(Central, n, load)), 0
			for _, turn := range r.Turns {
				if turn.Node != 0 {
					want += 3
				}
			}
			if r.Messages != want {
				t.Errorf("central, %d nodes, %s: %d messages, want %d", n, load, r.Messages, want)
			}
		}
	}
}

func TestIdleTokenCirculates(t *testing.T) {
	r := mustRun(t, config(Ring, 3, Low))
	if r.PerEntry(r.Messages) < float64(quiet/Latency)-1 {
		t.Fatalf("%v messages an entry", r.PerEntry(r.Messages))
	}
}

func TestEveryAlgorithmExcludesAndProgresses(t *testing.T) {
	for _, a := range All() {
		for seed := range 300 {
			c := config(a, 2+seed%7, Full)
			c.Seed = uint64(seed)
			c.Hold = Latency / 10 << (seed % 6)
			c.Think = time.Duration(seed%5*seed%11) * Latency
			if a.Readers {
				c.Readers = seed / 7 % (c.Nodes + 1)
			}
			if r := mustRun(t, c); a.Name == Textbook.Name && c.Readers == 0 && r.Span >= uint64(c.Nodes) {
				t.Fatalf("numbers span %d in %+v", r.Span, c)
			}
		}
	}
}

func TestSeedDecidesTheRun(t *testing.T) {
	for _, a := range All() {
		c := config(a, 4, Full)
		c.Think = Latency
		first, again := mustRun(t, c), mustRun(t, c)
		c.Seed++
		if !reflect.DeepEqual(first.Turns, again.Turns) || reflect.DeepEqual(first.Turns, mustRun(t, c).Turns) {
			t.Error(a.Name)
		}
	}
}

func TestHandoffTakesOneMessageOrTwo(t *testing.T) {
	for hops, a := range map[time.Duration]Algorithm{1: RA, 2: Central} {
		r := mustRun(t, config(a, 10, Full))
		if got, _ := r.Handoff(); (got-hops*Latency).Abs() > hops*jitter || r.Fairness() < 0.99 {
			t.Errorf("%s: handoff %v, fairness %v", a.Name, got, r.Fairness())
		}
	}
}

// broken is an algorithm that only does one thing when asked.
type broken func()

func (b broken) Request(lock.Mode) uint64 {
	b()
	return 0
}
func (broken) Release()                   {}
func (broken) Receive(lock.Peer, Message) {}

func spin(h Host) { h.After(Latency, func() { spin(h) }) }

func TestChecksCatchBrokenAlgorithms(t *testing.T) {
	for _, test := range []struct {
		onRequest func(Host)
		want      error
	}{
		{Host.Enter, ErrOverlap},
		{func(Host) {}, ErrStuck},
		{spin, ErrStuck},
	} {
		a := Algorithm{New: func(h Host) Node { return broken(func() { test.onRequest(h) }) }}
		if _, err := Run(config(a, 3, Full)); !errors.Is(err, test.want) {
			t.Errorf("got %v, want %v", err, test.want)
		}
	}
}

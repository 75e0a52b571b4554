package boottime

import (
	"testing"
	"time"

	"github.com/ralock/ralock/internal/clock"
)

func TestNowFollowsTheBootClock(t *testing.T) {
	const slack = 100 * time.Microsecond
	for range 100_000 {
		if before, now, after := readBoot(), Now(), readBoot(); now < before.Add(-slack) || now > after.Add(slack) {
			t.Fatalf("%d is not between %d and %d", now, before, after)
		}
	}
}

// machine has three clocks that move only when told.
type machine struct {
	boot  clock.Time
	goes  goClocks
	calls int
	// onCall runs between the system call and the next reading of Go's clocks.
	onCall func()
}

func (m *machine) cache() *cache {
	return &cache{
		readGo: func() goClocks { return m.goes },
		readBoot: func() clock.Time {
			boot := m.boot
			m.calls++
			if m.onCall != nil {
				m.onCall()
			}
			return boot
		},
	}
}

func (m *machine) run(d time.Duration) {
	m.suspend(d)
	m.goes.monotonic += d
}

func (m *machine) suspend(d time.Duration) {
	m.boot = m.boot.Add(d)
	m.goes.wall += d
}

func TestAReadingIsCarriedForwardOnlyWhileNothingIntervenes(t *testing.T) {
	for name, c := range map[string]struct {
		between func(*machine)
		calls   int
	}{
		"a moment":  {func(m *machine) { m.run(100 * time.Microsecond) }, 1},
		"a while":   {func(m *machine) { m.run(2 * time.Millisecond) }, 2},
		"a suspend": {func(m *machine) { m.suspend(time.Hour) }, 2},
		"a suspend, and the wall clock set back further": {func(m *machine) {
			m.suspend(time.Hour)
			m.goes.wall -= 2 * time.Hour
		}, 2},
	} {
		m := &machine{boot: 1}
		cache := m.cache()
		cache.now()
		c.between(m)
		if now := cache.now(); now != m.boot || m.calls != c.calls {
			t.Errorf("after %s: read %d with %d system calls, want %d with %d", name, now, m.calls, m.boot, c.calls)
		}
	}
}

func TestAReadingThatASuspendInterruptsIsNotKept(t *testing.T) {
	m := &machine{boot: 1}
	m.onCall = func() { m.suspend(time.Hour) }
	cache := m.cache()
	cache.now()
	m.onCall = nil
	if now := cache.now(); now != m.boot {
		t.Errorf("read %d, want %d", now, m.boot)
	}
}

package membership

import "time"

// Timing derives every interval from the lease. The comments give the values
// for the default of 5 s.
type Timing struct {
	Lease time.Duration
	// Rest (750 ms) is how much longer than a beat an idle member may leave
	// between heartbeats. It is 0 in a small cluster.
	Rest time.Duration
}

// Timing returns the view's intervals.
func (v *View) Timing() Timing {
	t := Timing{Lease: v.Lease}
	if v.isLarge() {
		t.Rest = 3 * t.Beat()
	}
	return t
}

// Beat (250 ms) is the time between heartbeats, and between a client's
// renewals. Each can be that much out of date when the network fails.
func (t Timing) Beat() time.Duration { return min(t.Lease/20, 400*time.Millisecond) }

// Silence (1 s) is how long a peer may go unheard before it is called silent.
// That only starts the search for another route, and explains waits: too short
// a value costs no lock.
func (t Timing) Silence() time.Duration { return 4 * t.Beat() }

// Absence is Silence for a peer that may be resting, and has not been asked anything.
func (t Timing) Absence() time.Duration { return t.Silence() + t.Rest }

// Grace (1 s) is the time that a holder has to clean up once told to stop.
func (t Timing) Grace() time.Duration { return t.Lease / 5 }

// Margin (250 ms) lies between the end of the grace and the end of the lease,
// for killing what has not stopped.
func (t Timing) Margin() time.Duration { return t.Lease / 20 }

// Outage (2.5 s) is the longest loss of the network that holders survive. It
// leaves a beat each for the heartbeat and the renewal before the outage, and
// three for reconnecting and renewing after it.
func (t Timing) Outage() time.Duration { return t.Lease - t.Grace() - t.Margin() - 5*t.Beat() }

// outlast returns how long to wait, on any clock, for a lease to end on a
// clock that may run 1.1 times as slow.
func outlast(lease time.Duration) time.Duration { return lease + lease/10 }

const (
	// turnDelay is how long the others leave a change to the member whose turn
	// it is, or to one who is already proposing.
	turnDelay = 200 * time.Millisecond
	// turnStep separates those who step in, so that they seldom collide.
	turnStep = 50 * time.Millisecond
	// hurry is the time between looks while a change is under way.
	hurry = 25 * time.Millisecond
)

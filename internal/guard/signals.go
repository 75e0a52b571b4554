package guard

import (
	"os"
	"os/signal"
	"syscall"
	"time"
)

// relayedSignals would end run; they go to the command instead.
var relayedSignals = []os.Signal{
	syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT,
	syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM,
}

// catch returns a channel of signals. Those that are ignored, as under nohup,
// stay so for the command to inherit.
func catch(signals ...os.Signal) <-chan os.Signal {
	caught := make(chan os.Signal, 16)
	for _, sig := range signals {
		if !signal.Ignored(sig) {
			signal.Notify(caught, sig)
		}
	}
	return caught
}

const (
	// pairWindow is how far apart a signal for run and the same signal for its
	// group may be, and count as one. timeout and systemd send such pairs. The
	// promise is 50 ms; the rest allows for a sender that is preempted.
	pairWindow = 70 * time.Millisecond
	// runLag is how much later than the witness run may notice the same signal.
	runLag = 500 * time.Millisecond
)

// signalQueue holds each signal that run gets for [pairWindow], and then says
// whether the whole process group got it. The command has had such a signal
// already, and many programs take a second one as an order to skip their clean-up.
type signalQueue struct {
	held      []arrival
	witnessed map[syscall.Signal]sighting // the latest of each signal
}

type arrival struct {
	signal syscall.Signal
	at     time.Time
}

// sighting is a signal that the witness got.
type sighting struct {
	at      time.Time
	matched bool // with one that run got
}

// add notes a signal that run got.
func (q *signalQueue) add(sig syscall.Signal, now time.Time) {
	q.held = append(q.held, arrival{sig, now})
}

// witness notes a signal that the witness got.
func (q *signalQueue) witness(sig syscall.Signal, now time.Time) {
	if q.witnessed == nil {
		q.witnessed = map[syscall.Signal]sighting{}
	}
	q.witnessed[sig] = sighting{at: now}
}

// due returns when the oldest signal has been held for long enough.
func (q *signalQueue) due() (_ time.Time, ok bool) {
	if len(q.held) == 0 {
		return time.Time{}, false
	}
	return q.held[0].at.Add(pairWindow), true
}

// pop removes the oldest signal. It returns false for the second of a pair.
func (q *signalQueue) pop() (_ relayed, ok bool) {
	oldest := q.held[0]
	q.held = q.held[1:]
	seen, witnessed := q.witnessed[oldest.signal]
	lag := oldest.at.Sub(seen.at)
	switch {
	case witnessed && seen.matched && lag < pairWindow:
		return relayed{}, false
	case witnessed && !seen.matched && lag < runLag:
		q.witnessed[oldest.signal] = sighting{at: seen.at, matched: true}
		return relayed{signal: oldest.signal, toGroup: true}, true
	}
	return relayed{signal: oldest.signal}, true
}

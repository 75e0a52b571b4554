package guard

import (
	"os/signal"
	"syscall"
	"testing"
)

func TestAWitnessVouchesForItsOwnSignalOnceAndNotForLong(t *testing.T) {
	var w witness
	defer w.stop()
	for _, relayed := range relayedSignals {
		sig, other := relayed.(syscall.Signal), syscall.SIGTERM
		if sig == other {
			other = syscall.SIGUSR1
		}
		if signal.Ignored(sig) { // as in a background job; run would not get it either
			continue
		}
		for looks, want := range []bool{true, true, false} {
			if w.look(); w.pid == 0 {
				t.Fatal("there is no witness")
			}
			_ = syscall.Kill(w.pid, sig)
			for range looks {
				w.look()
			}
			if w.alsoGot(other) {
				t.Errorf("%v, after %d looks, passed for %v", sig, looks, other)
			}
			if got := w.alsoGot(sig); got != want || w.alsoGot(sig) {
				t.Errorf("%v, after %d looks: got %v, and want %v just once", sig, looks, got, want)
			}
		}
	}
}

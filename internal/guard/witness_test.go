package guard

import (
	"math/rand/v2"
	"os/signal"
	"reflect"
	"slices"
	"syscall"
	"testing"
	"time"
)

// signalWitness fails without a witness, since a pid of 0 means the whole process group.
func signalWitness(t *testing.T, w *witness, sig syscall.Signal) {
	t.Helper()
	if w.pid == 0 {
		t.Fatal("there is no witness")
	}
	_ = syscall.Kill(w.pid, sig)
}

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
			w.look()
			signalWitness(t, &w, sig)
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

// A command may answer Ctrl-C with a SIGTERM for its group.
func TestAWitnessVouchesForEachOfSeveralSignals(t *testing.T) {
	var w witness
	defer w.stop()
	w.look()
	signals := slices.DeleteFunc(slices.Clone(relayedSignals), signal.Ignored)
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		random.Shuffle(len(signals), reflect.Swapper(signals))
		sent := signals[:1+random.IntN(len(signals))]
		for _, sig := range sent {
			signalWitness(t, &w, sig.(syscall.Signal))
		}
		for i, sig := range signals {
			if got := w.alsoGot(sig.(syscall.Signal)); got != (i < len(sent)) {
				t.Fatalf("after %v, it says %v of %v", sent, got, sig)
			}
		}
	}
}

func TestAWitnessEndsWithItsLinkAndIsReplacedWhenKilled(t *testing.T) {
	var w witness
	w.look()
	first := w.pid
	signalWitness(t, &w, syscall.SIGKILL)
	if w.alsoGot(syscall.SIGTERM) || w.pid == first || w.pid == 0 {
		t.Fatalf("the witness was %d, and is %d", first, w.pid)
	}
	w.look()
	signalWitness(t, &w, syscall.SIGTERM)
	w.link.close()
	backstop := time.AfterFunc(time.Minute, func() { _ = syscall.Kill(w.pid, syscall.SIGKILL) })
	if keepAwake(w.pid); !backstop.Stop() {
		t.Error("it outlived its link")
	}
}

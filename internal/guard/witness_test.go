package guard

import (
	"math/rand/v2"
	"os"
	"os/signal"
	"reflect"
	"slices"
	"syscall"
	"testing"
	"time"
)

// readyWitness returns a witness that has set its traps.
func readyWitness(t *testing.T) *witness {
	w := startWitness()
	t.Cleanup(w.stop)
	w.catchUp()
	if w.pid == 0 { // a signal for that pid would go to the whole process group
		t.Fatal("there is no witness")
	}
	return &w
}

// A command may answer Ctrl-C with a SIGTERM for its group.
func TestWitnessNamesEachOfSeveralSignals(t *testing.T) {
	w := readyWitness(t)
	pid := w.pid
	var signals []syscall.Signal
	for _, sig := range relayedSignals {
		if !signal.Ignored(sig) { // as in a background job; run would not get it either
			signals = append(signals, sig.(syscall.Signal))
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		random.Shuffle(len(signals), reflect.Swapper(signals))
		sent := signals[:1+random.IntN(len(signals))]
		for _, sig := range sent {
			_ = syscall.Kill(pid, sig)
		}
		named := w.catchUp()
		if !slices.Equal(slices.Sorted(slices.Values(named)), slices.Sorted(slices.Values(sent))) {
			t.Fatalf("after %v, it names %v", sent, named)
		}
	}
}

func TestWitnessIsReplacedWhenKilledOrSilent(t *testing.T) {
	for name, harm := range map[string]func(*witness){
		"killed": func(w *witness) { _ = syscall.Kill(w.pid, syscall.SIGKILL) },
		// SIGSTOP might not last, since other tests share the witness's process group.
		"never hears the question": func(w *witness) {
			conn := w.conn
			t.Cleanup(func() { conn.Close() })
			w.conn, _ = os.OpenFile(os.DevNull, os.O_WRONLY, 0)
		},
	} {
		w := readyWitness(t)
		first := w.pid
		harm(w)
		w.catchUp()
		if w.pid == first || w.pid == 0 {
			t.Errorf("%s: the witness was %d, and is %d", name, first, w.pid)
		}
	}
}

func TestWitnessEndsWithRun(t *testing.T) {
	w := readyWitness(t)
	_ = syscall.Kill(w.pid, syscall.SIGTERM)
	w.conn.Close()
	pid := w.pid
	backstop := time.AfterFunc(time.Minute, func() { _ = syscall.Kill(pid, syscall.SIGKILL) })
	w.wait()
	if !backstop.Stop() {
		t.Error("it outlived its connection to run")
	}
}

package guard

import (
	"syscall"
	"testing"
)

func TestAWitnessDeathExplainsOneSignalUntilTheSecondLook(t *testing.T) {
	var w witness
	w.start()
	defer w.stop()
	for looks, want := range []bool{true, true, false} {
		if w.pid == 0 {
			t.Fatal("there is no witness")
		}
		_ = syscall.Kill(w.pid, syscall.SIGKILL)
		for range looks {
			w.look()
		}
		if got := w.signalled(); got != want {
			t.Errorf("after %d looks, signalled() = %v", looks, got)
		}
		if w.signalled() {
			t.Errorf("after %d looks, one death explained a second signal", looks)
		}
	}
}

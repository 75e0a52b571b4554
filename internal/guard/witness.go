package guard

import (
	"cmp"
	"syscall"
	"time"
)

// witness tells a signal for the whole process group, which the command has
// had already, from one for run alone. Many programs take a second Ctrl-C as
// an order to skip their clean-up, and Go does not say who sent a signal.
//
// It is an idle shell in the group: if it still answers, it was not signalled.
type witness struct {
	pid  int
	link link
	// diedOf is what the last look found it dead of. That signal may still be on
	// its way through this process.
	diedOf syscall.Signal
}

// start does its best; without a witness, every signal is passed on.
func (w *witness) start() {
	if w.pid != 0 {
		return
	}
	near, far, err := newLink()
	if err != nil {
		return
	}
	defer far.close()
	const script = "trap 'exit 130' INT; trap 'exit 131' QUIT; while read -r witness; do echo; done"
	pid, err := syscall.ForkExec("/bin/sh", []string{"sh", "-c", script}, &syscall.ProcAttr{
		Files: []uintptr{uintptr(far), uintptr(far), uintptr(far)},
	})
	if err != nil {
		near.close()
		return
	}
	patience := syscall.NsecToTimeval(int64(time.Second)) // it may have been stopped
	_ = syscall.SetsockoptTimeval(int(near), syscall.SOL_SOCKET, syscall.SO_RCVTIMEO, &patience)
	w.pid, w.link = pid, near
}

// look is called now and then. A death that no signal has explained by the next
// look is forgotten: a witness that was killed alone must not swallow a later signal.
func (w *witness) look() {
	w.start()
	w.diedOf = w.replaceIfDead()
}

// alsoGot reports whether a signal that run has just got went to the group.
func (w *witness) alsoGot(sig syscall.Signal) bool {
	if w.diedOf != sig {
		w.diedOf = cmp.Or(w.replaceIfDead(), w.diedOf)
	}
	if w.diedOf != sig {
		return false
	}
	w.diedOf = 0
	return true
}

// replaceIfDead returns the signal that the witness died of, or 0.
func (w *witness) replaceIfDead() syscall.Signal {
	if w.pid == 0 {
		return 0
	}
	line := []byte{'\n'}
	_, _ = syscall.Write(int(w.link), line)
	if _, err := w.link.Read(line); err == nil {
		return 0
	}
	how := w.stop()
	w.start()
	if how.Signaled() {
		return how.Signal()
	}
	return syscall.Signal(max(0, how.ExitStatus()-signalStatus(0)))
}

func (w *witness) stop() (how syscall.WaitStatus) {
	if w.pid != 0 {
		_ = syscall.Kill(w.pid, syscall.SIGKILL)
		how = keepAwake(w.pid)
		w.link.close()
		w.pid = 0
	}
	return how
}

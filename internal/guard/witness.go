package guard

import (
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
	// died says that the last look found it dead. The signal that killed it
	// may still be on its way through this process.
	died bool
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
	const script = "trap exit INT QUIT; while read -r witness; do echo; done"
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
	w.died = w.replaceIfDead()
}

// signalled reports whether the signal that run has just got went to the group.
func (w *witness) signalled() bool {
	if w.died {
		w.died = false
		return true
	}
	return w.replaceIfDead()
}

func (w *witness) replaceIfDead() bool {
	if w.pid == 0 {
		return false
	}
	line := []byte{'\n'}
	_, _ = syscall.Write(int(w.link), line)
	_, err := w.link.Read(line)
	if err == nil {
		return false
	}
	w.stop()
	w.start()
	return err != syscall.EAGAIN
}

func (w *witness) stop() {
	if w.pid != 0 {
		w.link.close()
		_ = syscall.Kill(w.pid, syscall.SIGKILL)
		keepAwake(w.pid)
		w.pid = 0
	}
}

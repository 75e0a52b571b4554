package guard

import (
	"bufio"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// witness tells a signal for the whole process group, which the command has
// had already, from one for run alone. Many programs take a second Ctrl-C as
// an order to skip their clean-up, and Go does not say who sent a signal.
//
// It is an idle shell in the group, which names every signal that it gets.
type witness struct {
	pid     int
	link    link
	answers *bufio.Reader
	// What it has named, before and since the last look, and run has not got
	// yet. Those signals may still be on their way through this process.
	before, since []syscall.Signal
}

// witnessScript prints the number of each signal among its arguments as that
// arrives, and a dot for each line that it reads. A signal makes read fail just
// as the end of input does, so the trap has the loop go on.
const witnessScript = `for n do trap "echo $n; more=1" $n; done; more=1
while [ "$more" ]; do more=; read -r witness && more=1 && echo .; done`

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
	args := []string{"sh", "-c", witnessScript, "sh"}
	for _, sig := range relayedSignals {
		args = append(args, strconv.Itoa(int(sig.(syscall.Signal))))
	}
	pid, err := syscall.ForkExec("/bin/sh", args, &syscall.ProcAttr{
		Files: []uintptr{uintptr(far), uintptr(far), uintptr(far)},
	})
	if err != nil {
		near.close()
		return
	}
	patience := syscall.NsecToTimeval(int64(time.Second)) // it may have been stopped
	_ = syscall.SetsockoptTimeval(int(near), syscall.SOL_SOCKET, syscall.SO_RCVTIMEO, &patience)
	w.pid, w.link, w.answers = pid, near, bufio.NewReader(near)
}

// look is called now and then. A signal that run has not got by the next look is
// forgotten: one for the witness alone must not swallow a later one for run.
func (w *witness) look() {
	w.start()
	w.ask()
	w.before, w.since = w.since, nil
}

// alsoGot reports whether a signal that run has just got went to the group.
func (w *witness) alsoGot(sig syscall.Signal) bool {
	w.ask()
	for _, named := range []*[]syscall.Signal{&w.before, &w.since} {
		if i := slices.Index(*named, sig); i >= 0 {
			*named = slices.Delete(*named, i, i+1)
			return true
		}
	}
	return false
}

// ask notes the signals that the witness has got, and replaces it if it is silent.
func (w *witness) ask() {
	if w.pid == 0 {
		return
	}
	_, _ = syscall.Write(int(w.link), []byte{'\n'})
	answer, err := w.answers.ReadString('.')
	for word := range strings.FieldsSeq(answer) {
		if n, err := strconv.Atoi(word); err == nil {
			w.since = append(w.since, syscall.Signal(n))
		}
	}
	if err != nil {
		if how := w.stop(); how.Signaled() { // perhaps before it had set its traps
			w.since = append(w.since, how.Signal())
		}
		w.start()
	}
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

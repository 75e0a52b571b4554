package guard

import (
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/ralock/ralock/internal/frame"
)

// Run carries out a job, and returns the status to exit with. If a signal for
// this process ended the job, the process dies of that signal instead.
//
// It starts this program again with [GuardianArg] and words, from which main
// must make the same job for [Guard]. It takes over the process's signals and
// children, so the process must exit next.
func Run(job Job, words []string) int {
	r := runner{job: job, words: words, printer: newPrinter(), received: map[os.Signal]bool{}, leaveLine: func() {}}
	status := r.run()
	r.printer.close()
	// Shells and systemd take an exit with 128+N to mean that the signal was
	// handled: a script would go on, and a stopped unit would count as failed.
	if sig := syscall.Signal(status - signalBase); r.got(sig) {
		dieOf(sig)
	}
	return status
}

// runner is the state of run, the process that the caller started.
type runner struct {
	job     Job
	words   []string
	printer printer
	family  *family
	link    link

	signals  <-chan os.Signal
	received map[os.Signal]bool
	witness  witness
	queue    signalQueue

	leaveLine func() // gives up the place that run has kept

	// What the guardian has reported.
	granted, started, finished bool
	status                     int
	waited                     time.Duration // when it retired
}

func (r *runner) run() int {
	var err error
	r.family, err = newFamily()
	if err != nil {
		r.printer.say("the command was not started, because it could not be stopped: %v", err)
		return statusOSError
	}
	r.family.spareChildren()
	if status := r.guard(0); status != statusRetired {
		return status
	}

	w := newWaiter(r.job, r.waited, r.printer.say)
	err = r.awaitTurn(&w)
	if w.client != nil {
		r.leaveLine = sync.OnceFunc(func() { w.client.Close() })
		defer r.leaveLine()
	}
	if err != nil {
		return w.refused(err)
	}
	return r.guard(w.waited())
}

// guard starts a guardian, and returns its status once it has exited.
func (r *runner) guard(waited time.Duration) int {
	guardian, link, err := startGuardian(r.words)
	if err != nil {
		r.printer.say("cannot start the process that guards the command: %v", err)
		return statusOSError
	}

	defer link.conn.Close()
	r.link, r.finished = link, false

	// The guardian takes longer to start than all of this.
	restoreTerminal := saveTerminal()
	if r.signals == nil {
		r.signals = catch(relayedSignals...)
	}
	r.witness = startWitness()
	reserveThreads()
	exited := make(chan syscall.WaitStatus, 1)
	go func() { exited <- awaitExit(guardian) }()
	_ = r.link.send(&begin{os.Getpid(), waited, callerSetsProcs()}) // a failure shows as the guardian's death

	r.relay()
	r.witness.stop()
	how := <-exited
	if !r.finished {
		r.status = r.rescue(how)
	}
	if r.status == statusLost || r.status == statusOverdue {
		restoreTerminal()
	}
	return r.status
}

// relay passes signals down and reports up, until the guardian has finished or died.
func (r *runner) relay() {
	reports := receive[report](frame.NewReader(r.link))
	for !r.finished {
		var due <-chan time.Time
		if at, ok := r.queue.due(); ok {
			due = time.After(time.Until(at))
		}
		select {
		case sig := <-r.signals:
			r.handleSignal(sig.(syscall.Signal))
		case sig, alive := <-r.witness.named:
			if alive {
				r.witnessed(sig)
			} else {
				r.witnessed(r.witness.replace()...)
			}
		case <-due:
			r.witnessed(r.witness.catchUp()...)
			m, ok := r.queue.pop()
			if ok {
				_ = r.link.send(&m)
			}
		case m, alive := <-reports:
			if !alive {
				return
			}
			r.handleReport(m)
		}
	}
}

func (r *runner) handleSignal(sig syscall.Signal) {
	r.received[sig] = true
	if r.started {
		r.queue.add(sig, time.Now())
	} else { // there was no command to get it along with the group
		_ = r.link.send(&relayed{signal: sig})
	}
}

func (r *runner) witnessed(signals ...syscall.Signal) {
	for _, sig := range signals {
		r.queue.witness(sig, time.Now())
	}
}

func (r *runner) handleReport(m report) {
	switch m.kind {
	case notice:
		r.printer.say("%s", m.text)
	case retired:
		r.finished, r.status, r.waited = true, statusRetired, time.Duration(m.number)*time.Millisecond
	case inLine:
		go r.leaveLine()
	case granted:
		r.granted = true
		go r.leaveLine() // a shared lock can be granted first
	case started:
		r.started = true
		r.family.add(m.number)
	case finished:
		r.finished, r.status = true, m.number
	}
}

// got reports whether run has received sig. When the whole group did, another
// process may have died of it before run has noticed its own.
func (r *runner) got(sig syscall.Signal) bool {
	if !slices.Contains(relayedSignals, os.Signal(sig)) {
		return false
	}
	for patience := time.After(pairWindow); !r.received[sig]; {
		select {
		case late := <-r.signals:
			r.received[late] = true
		case <-patience:
			return false
		}
	}
	return true
}

// rescue stands in for a guardian that died. The duplicate of its connection, or
// else its lease, keeps the lock held. But nobody knows what is left of that
// lease, so the command gets no time to clean up.
func (r *runner) rescue(how syscall.WaitStatus) int {
	if r.granted {
		r.family.kill(nil)
	}
	switch {
	case how.Signaled() && r.got(how.Signal()): // sent to every process, as systemd does
		return signalStatus(how.Signal())
	case !r.granted && how.Exited(): // the Go runtime gave up, and has said why
		r.printer.say("the process that guards the command could not start; is the limit on processes reached?")
		return statusOSError
	case !r.granted:
		r.printer.say("the process that was waiting for the lock %q died", r.job.Lock.Name)
		return statusUnavailable
	}
	r.printer.say("lost the lock %q: the process that guarded it died; the command was killed", r.job.Lock.Name)
	return statusLost
}

// awaitExit waits for a child to exit, and continues it whenever it is stopped.
func awaitExit(pid int) syscall.WaitStatus {
	for {
		var status syscall.WaitStatus
		_, err := syscall.Wait4(pid, &status, syscall.WUNTRACED, nil)
		if err == syscall.EINTR {
			continue
		}
		if err != nil || status.Exited() || status.Signaled() {
			return status
		}
		_ = syscall.Kill(pid, syscall.SIGCONT)
	}
}

package guard

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/guard/spawn"
)

// relayedSignals would end run; they go to the command instead.
var relayedSignals = []os.Signal{
	syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT,
	syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM,
}

// Run carries out the words after "run", and returns the status to exit with,
// or what is wrong with the words. It takes over the process's signals and
// children, so the process must exit next.
func Run(words []string) (status int, usage error) {
	job, err := parse(words)
	if err != nil {
		return statusUsage, err
	}
	return run(job, spawn.Start(words)), nil
}

func run(job job, guardian *spawn.Guardian) int {
	r := runner{name: job.Lock.Name, family: newFamily(), guardian: guardian.PID, link: link(guardian.Link), status: -1}
	if guardian.Err != nil {
		r.say("cannot start the process that guards the command: %v", guardian.Err)
		return statusOSError
	}
	if guardian.Siblings {
		r.family.spareAllBut(guardian.PID)
	}
	restoreTerminal := saveTerminal()
	r.relay()
	if r.status < 0 {
		r.status = r.rescue()
	}
	if r.status == statusLost || r.status == statusOverdue {
		restoreTerminal()
	}
	if r.interrupted && r.keyboard {
		dieOfInterrupt()
	}
	return r.status
}

// runner is the state of run, the process that the caller started.
type runner struct {
	name    string // of the lock
	family  *family
	link    link
	witness witness

	guardian    int
	granted     bool
	status      int // -1 until the guardian has finished
	interrupted bool
	keyboard    bool // Ctrl-C was pressed
}

func (r *runner) say(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "ralock: "+format+"\n", args...)
}

// relay passes signals down and reports up, until the guardian has exited.
func (r *runner) relay() {
	signals := make(chan os.Signal, 16)
	for _, sig := range relayedSignals {
		if !signal.Ignored(sig) { // as under nohup; the command inherits that
			signal.Notify(signals, sig)
		}
	}
	defer r.witness.stop()
	terminal := hasTerminal()
	if terminal {
		r.witness.start()
	}
	_ = r.link.send(&begin{os.Getpid()}) // a failure shows as the guardian's death

	exited := make(chan struct{})
	go func() { keepAwake(r.guardian); close(exited) }()
	var lasting <-chan time.Time
	for reports := receive[report](frame.NewReader(r.link)); ; {
		select {
		case sig := <-signals:
			m := relayed{signal: sig.(syscall.Signal)}
			m.toGroup = r.witness.alsoGot(m.signal)
			r.keyboard = r.keyboard || terminal && m.toGroup && sig == syscall.SIGINT
			_ = r.link.send(&m)
		case <-lasting:
			if len(signals) == 0 {
				r.witness.look()
			}
			lasting = time.After(250 * time.Millisecond)
		case m, ok := <-reports:
			if !ok {
				<-exited
				return
			}
			r.handle(m)
			if m.kind == started {
				lasting = time.After(5 * time.Millisecond) // a quick command saves the fork
			}
		}
	}
}

func (r *runner) handle(m report) {
	switch m.kind {
	case notice:
		signal.Ignore(syscall.SIGPIPE) // a closed stderr must not cost the job
		r.say("%s", m.text)
	case granted:
		r.granted = true
	case started:
		r.family.add(m.number)
	case interrupted:
		r.interrupted = true
	case finished:
		r.status = m.number
	}
}

// keepAwake waits for a child to exit, and continues it whenever it is stopped.
func keepAwake(pid int) syscall.WaitStatus {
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

// rescue stands in for a guardian that died. The duplicate of its connection
// keeps the lock held, but nobody knows what is left of the lease, so the
// command gets no time to clean up.
func (r *runner) rescue() int {
	if !r.granted {
		r.say("the process that was waiting for the lock %q died", r.name)
		return statusUnavailable
	}
	r.family.kill(nil)
	r.say("lost the lock %q: the process that guarded it died; the command was killed", r.name)
	return statusLost
}

// dieOfInterrupt ends the process as Ctrl-C would have. A shell takes an exit
// with 130 to mean that the key was handled, and would go on with its script.
func dieOfInterrupt() {
	signal.Reset(syscall.SIGINT)
	_ = syscall.Kill(os.Getpid(), syscall.SIGINT)
	time.Sleep(time.Second)
}

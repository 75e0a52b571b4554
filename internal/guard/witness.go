package guard

import (
	"bufio"
	"os"
	"strconv"
	"syscall"
	"time"
)

// witness is an idle shell in run's process group, which names every signal
// that it gets. To the process that gets it, a signal for its group looks just
// like one for itself alone, so it takes a second process to tell them apart.
//
// The zero witness is absent and sees nothing, so every signal is passed on.
type witness struct {
	pid  int
	conn *os.File
	// named yields the signals, and [caughtUp]. It is closed when the shell ends.
	named <-chan syscall.Signal
}

// caughtUp answers a question: every signal from before it has been named.
const caughtUp syscall.Signal = 0

// witnessScript prints the number of each signal among its arguments as that
// arrives, and 0 for each line that it reads. A signal makes read fail just
// as the end of input does, so the trap has the loop go on.
const witnessScript = `for n do trap "echo $n; more=1" $n; done; more=1
while [ "$more" ]; do more=; read -r witness && more=1 && echo 0; done`

func startWitness() witness {
	near, far, err := socketPair()
	if err != nil {
		return witness{}
	}
	defer syscall.Close(far)
	_ = syscall.SetNonblock(near, true) // so that reading takes no thread
	conn := os.NewFile(uintptr(near), "witness")

	args := []string{"sh", "-c", witnessScript, "sh"}
	for _, sig := range relayedSignals {
		args = append(args, strconv.Itoa(int(sig.(syscall.Signal))))
	}
	pid, err := syscall.ForkExec("/bin/sh", args, &syscall.ProcAttr{
		Files: []uintptr{uintptr(far), uintptr(far), uintptr(far)},
	})
	if err != nil {
		conn.Close()
		return witness{}
	}

	named := make(chan syscall.Signal, 16)
	go func() {
		defer close(named)
		for lines := bufio.NewScanner(conn); lines.Scan(); {
			if n, err := strconv.Atoi(lines.Text()); err == nil {
				named <- syscall.Signal(n)
			}
		}
	}()
	return witness{pid, conn, named}
}

// catchUp returns the signals that the witness has got and not yet named. It
// kills a witness that does not answer, as when it has been stopped.
func (w *witness) catchUp() (signals []syscall.Signal) {
	if w.pid == 0 {
		return nil
	}
	_, _ = w.conn.WriteString("\n")
	patience := time.After(time.Second)
	for {
		select {
		case sig, alive := <-w.named:
			if !alive {
				return append(signals, w.replace()...)
			}
			if sig == caughtUp {
				return signals
			}
			signals = append(signals, sig)
		case <-patience:
			_ = syscall.Kill(w.pid, syscall.SIGKILL)
		}
	}
}

// replace follows the end of the shell. It returns the signal that the shell
// died of, which may have come before its traps were set.
func (w *witness) replace() []syscall.Signal {
	how := w.wait()
	if !how.Signaled() {
		return nil // a shell that gives up by itself would do so again
	}
	*w = startWitness()
	return []syscall.Signal{how.Signal()}
}

func (w *witness) stop() {
	if w.pid != 0 {
		_ = syscall.Kill(w.pid, syscall.SIGKILL)
		w.wait()
	}
}

func (w *witness) wait() syscall.WaitStatus {
	how := awaitExit(w.pid)
	w.conn.Close()
	*w = witness{}
	return how
}

package guard

import (
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// saveTerminal returns a function that undoes what a killed editor or shell
// left behind. The caller's shell would do so only if run died of a signal.
func saveTerminal() (restore func()) {
	const tty = 0
	ours := syscall.Getpgrp()
	foreground, err := unix.IoctlGetInt(tty, unix.TIOCGPGRP)
	// In a pipeline the terminal may be a pager's.
	if err != nil || foreground != ours || !term.IsTerminal(syscall.Stdout) {
		return func() {}
	}
	modes, err := term.GetState(tty)
	return func() {
		foreground, _ := unix.IoctlGetInt(tty, unix.TIOCGPGRP)
		if err == nil && (foreground == ours || syscall.Kill(-foreground, 0) == syscall.ESRCH) {
			signal.Ignore(syscall.SIGTTOU)
			_ = unix.IoctlSetPointerInt(tty, unix.TIOCSPGRP, ours)
			_ = term.Restore(tty, modes)
		}
	}
}

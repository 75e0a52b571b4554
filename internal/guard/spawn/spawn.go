// Package spawn starts the guardian of `ralock run`.
//
// A short run is mostly two start-ups of this program, so they overlap: the
// guardian is started while the first is still initializing its packages. Go
// initializes a package once its imports are done, so keep these few.
package spawn

import (
	"os"
	"runtime"
	"strconv"
	"syscall"
)

// Arg is a guardian's first argument. Its end of the link follows, and then
// the words that followed "run".
const Arg = "--guardian"

// Guardian is a process that waits for the word to begin, or for Link to close.
type Guardian struct {
	PID  int
	Link int   // a socket
	Err  error // why it could not be started
	// Siblings says that this process already had children.
	Siblings bool
}

// Early is the guardian for this process's command line, if that is a run.
var Early *Guardian

func init() {
	if len(os.Args) > 3 && os.Args[1] == "run" {
		Early = Start(os.Args[2:])
	}
}

// Start starts a guardian, in a process group of its own.
func Start(words []string) *Guardian {
	_, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
	g := &Guardian{Siblings: err == nil}
	g.Err = g.start(words)
	return g
}

func (g *Guardian) start(words []string) (err error) {
	self := "/proc/self/exe" // works even after an upgrade has replaced the file
	if runtime.GOOS != "linux" {
		if self, err = os.Executable(); err != nil {
			return err
		}
	}
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	// The far end keeps its number, since 3 may be the caller's, for the command.
	near, far := fds[0], fds[1]
	defer syscall.Close(far)
	syscall.CloseOnExec(near)
	g.Link = near
	g.PID, err = syscall.ForkExec(self, append([]string{os.Args[0], Arg, strconv.Itoa(far)}, words...), &syscall.ProcAttr{
		Env:   os.Environ(),
		Files: []uintptr{0, 1, 2},
		Sys:   &syscall.SysProcAttr{Setpgid: true},
	})
	return err
}

package guard

import (
	"os"
	"runtime"
	"sync"
)

// spareThreads covers one thread that runs Go code, one that polls, two in
// calls that block (wait4, and a write to stderr), and some that the kernel has
// preempted in a short call.
const spareThreads = 6

// procsVariable sets how many threads run Go code. A guardian that starts with one is
// spared the others, and the cost of ending them.
const procsVariable = "GOMAXPROCS"

func callerSetsProcs() bool {
	_, set := os.LookupEnv(procsVariable)
	return set
}

// guardianEnvironment leaves a value of the caller's alone, since that is for the command.
func guardianEnvironment() []string {
	if callerSetsProcs() {
		return os.Environ()
	}
	return append(os.Environ(), procsVariable+"=1")
}

// reserveThreads starts every thread that this process will need. The Go
// runtime aborts when it cannot start one, as when the job is at its process
// limit. It keeps idle threads for good, and uses them before it starts another.
func reserveThreads() {
	runtime.GOMAXPROCS(1) // otherwise the need grows with the number of cores

	var occupied, freed sync.WaitGroup
	release := make(chan struct{})
	occupied.Add(spareThreads)
	for range spareThreads {
		freed.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			occupied.Done()
			<-release
		})
	}
	occupied.Wait()
	close(release)
	freed.Wait()
}

package guard

import (
	"os"
	"strconv"

	"github.com/ralock/ralock/internal/guard/spawn"
)

// init takes over a process that is a run or a guardian. Going through main
// would initialize the agent's libraries first, twice a run, which is a sixth
// of a short run's time. Help and bad usage are left to main.
func init() {
	if len(os.Args) > 3 && os.Args[1] == spawn.Arg {
		fd, err := strconv.Atoi(os.Args[2])
		if err != nil {
			os.Exit(statusUsage)
		}
		os.Exit(guardianMain(link(fd), os.Args[3:]))
	}
	if g := spawn.Early; g != nil {
		if job, err := parse(os.Args[2:]); err == nil {
			os.Exit(run(job, g))
		}
		if g.Err == nil {
			link(g.Link).close()
			keepAwake(g.PID)
		}
	}
}

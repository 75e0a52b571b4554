package e2e

import (
	"path/filepath"
	"testing"
)

// A released agent takes one name a request, and a path is two.
func TestPathsExcludeEachOtherThroughAReleasedAgent(t *testing.T) {
	old, c := released(t)
	a := old.startAgents(c, 1, longLease)[0]
	dir, err := filepath.EvalSymlinks(c.dir)
	must(t, err)
	path, spelling := dir+"/job", dir+"/./job"
	hold := func() *process {
		holder := c.spawn(nil, binary, "run", "--socket", a.socket, spelling, "-c", `echo "holding $RALOCK_LOCK"; exec sleep 100`)
		holder.logs("holding " + spelling)
		return holder
	}

	for _, name := range []string{path, spelling} {
		holder := hold()
		other := dir + "/././job" // sorts first, so it is taken before the wait fails
		a.do("run", "-n", "--hold-at-least", "1h", other, "true").expect(t, 1)
		a.do("break", name).expect(t, 0)
		holder.wait().expect(t, 75)
		a.do("run", "-w", "20", other, "printenv", "RALOCK_TOKEN").expect(t, 0)
	}

	a.do("run", "--also", "y", "x", "true").expect(t, 69, "too old")
	a.do("run", "--label", "text", spelling, "true").expect(t, 69, "too old")
}

package guard

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/ralock/ralock/client"
)

// heldVariable tells a command of the runs around it, one [hold] a line.
const heldVariable = "RALOCK_HELD"

var errNested = errors.New("this command is nested in a `ralock run` that already holds it or another of its names, so waiting would deadlock; drop the inner run, or use another name")

// hold is a name that a guardian holds.
type hold struct {
	guardian        int
	shared, limited bool
	closes          bool
	agent, name     string // agent is the path of a socket, or else remoteCluster and an id
}

const remoteCluster = "cluster "

const holdFormat = "%d %t %t %t %q %q\n"

func (h hold) String() string {
	return fmt.Sprintf(holdFormat, h.guardian, h.shared, h.limited, h.closes, h.agent, h.name)
}

func parseHold(line string) (h hold, err error) {
	_, err = fmt.Sscanf(line, holdFormat, &h.guardian, &h.shared, &h.limited, &h.closes, &h.agent, &h.name)
	return h, err
}

// excludes reports whether the two, if on one name, cannot be held at once.
func (h hold) excludes(other hold) bool {
	return !(h.shared && other.shared || h.limited && other.limited)
}

// hold returns what the guardian's holds have in common, which is all but the name.
func (g *guardian) hold() hold {
	agent, _ := filepath.Abs(g.agent.Socket) // the command may change directory
	if g.agent.IsRemote() {
		agent = remoteCluster + g.client.Cluster()
	}
	lock := g.job.Lock
	return hold{g.family.table.self, lock.Shared, lock.Limit > 0, g.job.Close, agent, ""}
}

// heldLines returns the job's addition to [heldVariable].
func (g *guardian) heldLines() (lines string) {
	h := g.hold()
	for _, name := range g.names {
		h.name = shortName(name)
		lines += h.String()
	}
	return lines
}

// shortName keeps the holds of many long names within the size of a variable.
func shortName(name string) string {
	if len(name) > 128 {
		return digest(name)
	}
	return name
}

// outerHolds finds the holds on the job's names by runs around this one. The
// environment alone proves nothing: a daemon keeps it after the run has ended.
func (g *guardian) outerHolds(ctx context.Context) (outer []hold) {
	for line := range strings.Lines(os.Getenv(heldVariable)) {
		h, err := parseHold(line)
		wanted := slices.ContainsFunc(g.names, func(name string) bool { return shortName(name) == shortName(h.name) })
		if err == nil && wanted && h.surrounds(g.family.table.self) && g.sameCluster(ctx, h.agent) {
			outer = append(outer, h)
		}
	}
	return outer
}

// surrounds reports whether the hold's guardian is waiting for this process.
func (h hold) surrounds(self int) bool {
	// A daemon can get here before the command that started it has exited.
	const startingDaemon = 300 * time.Millisecond
	for began := time.Now(); descends(self, h.guardian); time.Sleep(10 * time.Millisecond) {
		if !h.closes || time.Since(began) > startingDaemon {
			return true
		}
	}
	return false
}

func (g *guardian) sameCluster(ctx context.Context, agent string) bool {
	if id, isRemote := strings.CutPrefix(agent, remoteCluster); isRemote {
		return id == g.client.Cluster()
	}
	if agent == g.hold().agent {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	other, err := client.Dial(ctx, agent)
	if err != nil {
		return false
	}
	defer other.Close()
	theirs, theirErr := other.Status(ctx)
	ours, ourErr := g.client.Status(ctx)
	return theirErr == nil && ourErr == nil && theirs.Cluster == ours.Cluster
}

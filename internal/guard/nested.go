package guard

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/ralock/ralock/client"
)

// heldVariable tells a command of the runs around it, one [hold] a line.
const heldVariable = "RALOCK_HELD"

var errNested = errors.New("this command is nested in a `ralock run` that already holds it, so waiting would deadlock; drop the inner run, or use another name")

// hold is a lock that a guardian holds.
type hold struct {
	guardian        int
	shared, limited bool
	closes          bool
	socket, name    string
}

const holdFormat = "%d %t %t %t %q %q\n"

func (h hold) String() string {
	return fmt.Sprintf(holdFormat, h.guardian, h.shared, h.limited, h.closes, h.socket, h.name)
}

func parseHold(line string) (h hold, err error) {
	_, err = fmt.Sscanf(line, holdFormat, &h.guardian, &h.shared, &h.limited, &h.closes, &h.socket, &h.name)
	return h, err
}

// admits reports whether the two can be held at once.
func (h hold) admits(inner hold) bool {
	return h.shared && inner.shared || h.limited && inner.limited
}

func (g *guardian) hold() hold {
	socket, _ := filepath.Abs(g.socket) // the command may change directory
	lock := g.job.Lock
	return hold{g.family.table.self, lock.Shared, lock.Limit > 0, g.job.Close, socket, lock.Name}
}

// outerHold finds a run around this one that holds the same lock. The
// environment alone proves nothing: a daemon keeps it after the run has ended.
func (g *guardian) outerHold(ctx context.Context) (hold, bool) {
	for line := range strings.Lines(os.Getenv(heldVariable)) {
		h, err := parseHold(line)
		if err == nil && h.name == g.job.Lock.Name && h.surrounds(g.family.table.self) && g.sameCluster(ctx, h.socket) {
			return h, true
		}
	}
	return hold{}, false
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

func (g *guardian) sameCluster(ctx context.Context, socket string) bool {
	if socket == g.hold().socket {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	other, err := client.Dial(ctx, socket)
	if err != nil {
		return false
	}
	defer other.Close()
	theirs, theirErr := other.Status(ctx)
	ours, ourErr := g.client.Status(ctx)
	return theirErr == nil && ourErr == nil && theirs.Cluster == ours.Cluster
}

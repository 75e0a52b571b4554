package sim

import (
	"bytes"
	"flag"
	"os"
	"testing"
)

var (
	firstSeed = flag.Uint64("first", 1, "the first seed")
	seedCount = flag.Uint64("seeds", 5000, "how many seeds to run")
	trace     = flag.Bool("story", false, "print what happens")
)

func TestRandomRuns(t *testing.T) {
	var total Result
	failures := 0
	for seed := *firstSeed; seed < *firstSeed+*seedCount && failures < 10; seed++ {
		var r Result
		if *trace {
			r = Run(seed, os.Stdout)
		} else {
			r = Run(seed, nil)
		}
		if r.Err != nil {
			failures++
			t.Errorf("%v\n\treplay: go test ./internal/sim -run RandomRuns -first %d -seeds 1 -story", r.Err, seed)
		}
		total.Grants, total.Losses, total.Views = total.Grants+r.Grants, total.Losses+r.Losses, total.Views+r.Views
		total.Resumes, total.Holds = total.Resumes+r.Resumes, total.Holds+r.Holds
	}
	t.Logf("%d seeds: %d grants, %d resumed, %d lost, %d owners' holds, %d views",
		*seedCount, total.Grants, total.Resumes, total.Losses, total.Holds, total.Views)
	if *seedCount >= 100 && (total.Grants == 0 || total.Losses == 0 || total.Resumes == 0 || total.Holds == 0) {
		t.Error("the runs are too tame to prove anything")
	}
}

func TestASeedReplaysExactly(t *testing.T) {
	for seed := range uint64(50) {
		var first, second bytes.Buffer
		Run(seed, &first)
		Run(seed, &second)
		if first.Len() == 0 || !bytes.Equal(first.Bytes(), second.Bytes()) {
			t.Fatalf("seed %d ran two ways", seed)
		}
	}
}

// Each of these once broke a promise, in a way that takes many thousands of seeds to meet.
func TestRareSeeds(t *testing.T) {
	for seed, what := range map[uint64]string{
		11502:  "one proposer dismisses a stand-in on old news",
		424888: "two stand-ins pass the coordinator's post back and forth",
		493215: "a request that was left behind reaches a member that has just joined",
		77396:  "one proposer calls a stand-in on old news",
	} {
		if err := Run(seed, nil).Err; err != nil {
			t.Errorf("%s: %v", what, err)
		}
	}
}

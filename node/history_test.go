package node_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/history"
	"github.com/ralock/ralock/internal/testcluster"
)

func TestMembersAgreeOnTheHistoryAndKeepItsFileSmall(t *testing.T) {
	c := testcluster.Start(t, 3, testcluster.Options{})
	var working sync.WaitGroup
	for i, n := range c.Nodes {
		working.Go(func() {
			for round := range 600 {
				_ = must(n.Acquire(ctx, client.Request{Name: fmt.Sprint("job", (i+round)%4), Program: "job"})).Unlock()
				if round%100 == 0 {
					must(n.History(ctx, client.Filter{}))
				}
			}
		})
	}
	working.Wait()
	// A lock that is given back unused was no run.
	_ = must(c.Nodes[0].Acquire(ctx, client.Request{Name: "unused", Program: "job"})).Finish(client.Unused)

	tokens := func(i int) (all []uint64) {
		for _, run := range must(c.Nodes[i].History(ctx, client.Filter{})) {
			if run.Outcome == "done" {
				all = append(all, run.Token)
			}
		}
		return all
	}
	testcluster.Eventually(t, "all have the same runs", func() bool {
		first := tokens(0)
		return len(first) == 4*history.RunsPerName && fmt.Sprint(first) == fmt.Sprint(tokens(1)) && fmt.Sprint(first) == fmt.Sprint(tokens(2))
	})
	if runs := must(c.Nodes[1].History(ctx, client.Filter{Name: "unused"})); len(runs) > 0 {
		t.Errorf("listed %+v", runs)
	}
	if c.Nodes[2].LastSuccess("job0").IsZero() || !c.Nodes[2].LastSuccess("unused").IsZero() {
		t.Error("the last successes are wrong")
	}

	path := filepath.Join(c.Configs[0].DataDir, "history")
	_ = c.Nodes[0].Close()
	text := must(os.ReadFile(path))
	if err := os.WriteFile(path, bytes.Repeat(text, 20), 0o600); err != nil {
		t.Fatal(err)
	}
	c.Restart(0)
	_ = must(c.Nodes[0].Acquire(ctx, client.Request{Name: "next", Program: "job"})).Unlock()
	testcluster.Eventually(t, "the outdated lines are gone", func() bool { return bytes.Count(must(os.ReadFile(path)), []byte("\n")) < 200 })
}

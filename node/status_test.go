package node_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ralock/ralock/internal/lock"
	"github.com/ralock/ralock/internal/store"
	"github.com/ralock/ralock/internal/testcluster"
)

func TestRunningOutOfEpochsNamesItsCause(t *testing.T) {
	c := testcluster.Start(t, 1, testcluster.Options{})
	if s := must(c.Nodes[0].Status(ctx)); s.EpochWarning != "" || s.Epoch+s.EpochsLeft != lock.MaxEpoch {
		t.Errorf("a new cluster has %+v", s)
	}
	restartAt := func(epoch uint64) {
		_ = c.Nodes[0].Close()
		dir := must(store.Open(c.Configs[0].DataDir))
		state := must(dir.Load())
		state.View.Epoch = epoch
		if err := dir.Save(state); err != nil {
			t.Fatal(err)
		}
		dir.Close()
		c.Restart(0)
	}

	restartAt(lock.MaxEpoch * 4 / 5)
	c.Await(1)
	if s := must(c.Nodes[0].Status(ctx)); !strings.Contains(s.EpochWarning, "epochs left") {
		t.Errorf("well ahead, status is %+v", s)
	}
	restartAt(lock.MaxEpoch)
	if s := must(c.Nodes[0].Status(ctx)); s.Ready || !strings.Contains(s.Problem, "run out of epochs") {
		t.Errorf("at the end, status is %+v", s)
	}
}

func TestANodeWhoseSocketIsOutOfReachIsNotReady(t *testing.T) {
	c := testcluster.Start(t, 1, testcluster.Options{})
	dir := filepath.Join(filepath.Dir(c.Sockets[0]), "run")
	c.Configs[0].Socket = filepath.Join(dir, "socket")
	c.Restart(0)
	c.Await(1)
	// A file in the directory's place keeps the node from making the socket again.
	testcluster.Eventually(t, "the directory to be replaced", func() bool {
		return os.RemoveAll(dir) == nil && os.WriteFile(dir, nil, 0o600) == nil
	})
	testcluster.Eventually(t, "the status to name the socket", func() bool {
		s := must(c.Nodes[0].Status(ctx))
		return !s.Ready && strings.Contains(s.Problem, "cannot reach the socket")
	})
	if err := os.Remove(dir); err != nil {
		t.Fatal(err)
	}
	c.Await(1)
}

package node_test

import (
	"strings"
	"testing"

	"github.com/ralock/ralock/internal/testcluster"
)

func TestAnEmbeddedNodeRefusesToRestart(t *testing.T) {
	n := testcluster.Start(t, 1, testcluster.Options{}).Nodes[0]
	if err := n.Restart(t.Context()); err == nil || !strings.Contains(err.Error(), "embedded") {
		t.Fatalf("got %v", err)
	}
}

package node_test

import (
	"context"
	"strconv"
	"testing"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/testcluster"
)

// BenchmarkLock times lock+unlock on three nodes in one process. scripts/bench.sh
// measures separate processes, beside other systems.
func BenchmarkLock(b *testing.B) {
	c := testcluster.Start(b, 3, testcluster.Options{})
	fresh := 0
	for _, way := range []struct {
		name   string
		client *client.Client
	}{{"embedded", c.Nodes[0].Client}, {"socket", c.Dial(0)}} {
		for _, workload := range []struct {
			name     string
			nextName func() string
		}{
			{"repeat", func() string { return "same" }},
			{"fresh", func() string { fresh++; return strconv.Itoa(fresh) }},
		} {
			b.Run(way.name+"/"+workload.name, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					lock, err := way.client.Lock(context.Background(), workload.nextName())
					if err == nil {
						err = lock.Unlock()
					}
					if err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}

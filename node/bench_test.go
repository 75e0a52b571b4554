package node_test

import (
	"context"
	"fmt"
	"runtime"
	"strconv"
	"sync/atomic"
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

// BenchmarkDurable has 48 clients acquire and release holds on three nodes.
func BenchmarkDurable(b *testing.B) {
	c := testcluster.Start(b, 3, testcluster.Options{})
	var next atomic.Int64
	b.SetParallelism(48 / runtime.GOMAXPROCS(0))
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		i := next.Add(1)
		for n := c.Nodes[i%3]; pb.Next(); {
			hold := must(n.Hold(ctx, client.HoldRequest{Name: fmt.Sprint(next.Add(1))}))
			if err := n.Release(ctx, hold.Name, hold.Owner); err != nil {
				b.Error(err)
			}
		}
	})
}

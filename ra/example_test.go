package ra_test

import (
	"fmt"
	"math"

	"github.com/ralock/ralock/ra"
)

// Three nodes, two of which ask for one lock at the same moment.
func Example() {
	const size = 3
	var nodes [size]ra.Algorithm
	var outputs [size]ra.Output
	for p := range nodes {
		group := ra.Group{Self: ra.Peer(p), Peers: ra.FirstPeers(size), MaxCounter: math.MaxUint32}
		nodes[p] = ra.New(group, nil, &outputs[p])
		nodes[p].Allow(true)
	}
	// deliver stands in for the network.
	deliver := func() {
		for busy := true; busy; {
			busy = false
			for p := range outputs {
				out := outputs[p]
				outputs[p] = ra.Output{}
				for _, w := range out.Granted {
					fmt.Printf("node %d holds %s, with counter %d\n", p, w.Name, w.Counter)
				}
				for _, e := range out.Sends {
					nodes[e.To].Receive(ra.Peer(p), e.Message)
					busy = true
				}
			}
		}
	}

	first, second := &ra.Waiter{Name: "deploy"}, &ra.Waiter{Name: "deploy"}
	nodes[1].Acquire(first, 0)
	nodes[2].Acquire(second, 0)
	deliver()
	fmt.Println("node 1 releases")
	nodes[1].Release(first)
	deliver()
	// Output:
	// node 1 holds deploy, with counter 1
	// node 1 releases
	// node 2 holds deploy, with counter 2
}

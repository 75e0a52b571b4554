package node

import (
	"time"

	"github.com/ralock/ralock/internal/core"
)

// keepInTouch finds the cluster when the node is out of it, and passes on gossip.
func (n *Node) keepInTouch(sponsors *sponsors) {
	const slowest = 2 * time.Second
	pause := 25 * time.Millisecond
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-n.ctx.Done():
			return
		case <-n.gossip.Changed:
			n.passOnGossip()
		case <-timer.C:
			if err := sponsors.contact(); err != nil {
				n.apply(func(core.Now) { n.failLocked(err) })
			}
			n.mergeGossip()
			pause = min(2*pause, slowest)
			timer.Reset(pause)
		}
	}
}

func (n *Node) passOnGossip() {
	for id, addr := range n.gossip.News() {
		if addr == "" {
			n.accuse(id)
		} else {
			n.mesh.Learn(id, addr)
		}
	}
}

// mergeGossip joins the gossip of one direct neighbour, picked by the map's random order.
func (n *Node) mergeGossip() {
	for id, link := range n.mesh.Links() {
		if !link.Relayed {
			n.gossip.Join(id, link.Addr)
			return
		}
	}
}

package ra

import (
	"testing"

	"github.com/ralock/ralock/internal/lock"
)

// A waiter leaves and comes back under its old number. In between, this node has given its
// own permission to the peer, whose REPLY to the first request is still on its way.
func TestAReplyCountsOnlyForTheTagThatItNames(t *testing.T) {
	const peer, place = 1, 5
	var out Output
	node := New(Group{Peers: FirstPeers(2), MaxCounter: lock.MaxCounter}, nil, &out)
	node.Allow(true)
	first, second := &Waiter{Name: "name", Tag: 1}, &Waiter{Name: "name", Tag: 2}
	node.Acquire(first, place)
	node.Release(first)
	node.Receive(peer, Message{Kind: lock.Request, Name: "name", Seq: place + 1})
	node.Acquire(second, place)

	node.Receive(peer, Message{Kind: lock.Reply, Name: "name", Seq: place, Tag: first.Tag})
	if second.Held {
		t.Fatal("it entered beside the peer")
	}
	node.Receive(peer, Message{Kind: lock.Reply, Name: "name", Seq: place, Tag: second.Tag})
	if !second.Held {
		t.Fatal("it did not enter on its own REPLY")
	}
}

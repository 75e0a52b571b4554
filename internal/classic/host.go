package classic

import (
	"time"

	"github.com/ralock/ralock/internal/lock"
)

// host is one node's view of the run, and its end of the network.
type host struct {
	run     *run
	self    lock.Peer
	node    Node
	turn    *Turn           // nil unless the node waits or holds
	arrival []time.Duration // of the last message to each node
}

func (h *host) Self() lock.Peer                  { return h.self }
func (h *host) Size() int                        { return h.run.Nodes }
func (h *host) Now() time.Duration               { return h.run.now }
func (h *host) MaxDelay() time.Duration          { return Latency + jitter }
func (h *host) After(d time.Duration, do func()) { h.run.events.Push(h.run.now+d, do) }
func (h *host) Enter()                           { h.run.enter(h) }

func (h *host) Send(to lock.Peer, m Message) {
	if h.node == nil {
		// What a node says as it starts belongs to no entry, so it is free.
		h.After(0, h.delivery(to, m))
		return
	}
	h.transmit(to, m, h.count(m))
}

func (h *host) Broadcast(m Message) {
	extra := h.count(m)
	for _, other := range h.run.hosts {
		if other != h {
			h.transmit(other.self, m, extra)
		}
	}
}

// count charges for a message, and returns how late it will be.
func (h *host) count(m Message) time.Duration {
	h.run.Sent[m.Kind]++
	h.run.Handled[h.self]++
	h.run.Messages++
	if h.run.Messages == h.run.Late {
		return LateBy
	}
	return 0
}

func (h *host) transmit(to lock.Peer, m Message, extra time.Duration) {
	r := h.run
	delay := Latency - jitter + time.Duration(r.network.Int64N(int64(2*jitter))) + extra
	h.arrival[to] = max(h.arrival[to], r.now+delay) // as on TCP, nothing overtakes
	r.events.Push(h.arrival[to], h.delivery(to, m))
	r.Handled[to]++
	if len(r.Flights) < r.Trace {
		r.Flights = append(r.Flights, Flight{h.self, to, m.Kind, r.now, h.arrival[to]})
	}
}

func (h *host) delivery(to lock.Peer, m Message) func() {
	return func() { h.run.hosts[to].node.Receive(h.self, m) }
}

package classic

import "github.com/ralock/ralock/internal/lock"

// ring passes one token from node to node for ever. Only its holder may enter.
type ring struct {
	Host
	wanted bool
}

func newRing(h Host) Node {
	r := &ring{Host: h}
	if h.Self() == 0 {
		h.After(0, func() { r.Receive(0, Message{Kind: Token}) })
	}
	return r
}

func (r *ring) Request(lock.Mode) uint64 {
	r.wanted = true
	return 0
}

func (r *ring) Release() {
	r.wanted = false
	r.pass()
}

func (r *ring) Receive(lock.Peer, Message) {
	if r.wanted {
		r.Enter()
	} else {
		r.pass()
	}
}

func (r *ring) pass() { r.Send(lock.Peer((int(r.Self())+1)%r.Size()), Message{Kind: Token}) }

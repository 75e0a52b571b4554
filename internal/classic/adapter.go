package classic

import "github.com/ralock/ralock/internal/lock"

// adapter drives an algorithm that agents run, for one view and one name.
type adapter struct {
	Host
	algorithm lock.Algorithm
	out       lock.Output
	waiter    *lock.Waiter
}

func adapt(create lock.New) func(Host) Node {
	return func(h Host) Node {
		a := &adapter{Host: h}
		group := lock.Group{Self: h.Self(), Peers: lock.FirstPeers(h.Size()), MaxCounter: lock.MaxCounter}
		a.algorithm = create(group, nil, &a.out)
		a.algorithm.Allow(true)
		a.flush()
		return a
	}
}

func (a *adapter) Request(mode lock.Mode) uint64 {
	a.waiter = &lock.Waiter{Name: "lock", Mode: mode}
	a.algorithm.Acquire(a.waiter, uint64(a.Now().Microseconds()))
	a.flush()
	return a.waiter.Seq
}

func (a *adapter) Release() {
	a.algorithm.Release(a.waiter)
	a.flush()
}

func (a *adapter) Receive(from lock.Peer, m Message) {
	a.algorithm.Receive(from, m.original)
	a.flush()
}

func (a *adapter) flush() {
	for _, e := range a.out.Sends {
		a.Send(e.To, Message{Kind: Kind(e.Kind.String()), original: e.Message})
	}
	for range a.out.Granted {
		a.Enter()
	}
	a.out.Sends = a.out.Sends[:0]
	a.out.Granted = a.out.Granted[:0]
}

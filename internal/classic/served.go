package classic

import "github.com/ralock/ralock/internal/lock"

// served drives an algorithm that agents run, for one view and one name.
type served struct {
	Host
	algorithm lock.Algorithm
	out       lock.Output
	waiter    *lock.Waiter
}

func serve(create lock.New) func(Host) Node {
	return func(h Host) Node {
		s := &served{Host: h}
		group := lock.Group{Self: h.Self(), Peers: lock.FirstPeers(h.Size()), MaxCounter: lock.MaxCounter}
		s.algorithm = create(group, nil, &s.out)
		s.algorithm.Allow(true)
		s.flush()
		return s
	}
}

func (s *served) Request(mode lock.Mode) uint64 {
	s.waiter = &lock.Waiter{Name: "lock", Mode: mode}
	s.algorithm.Acquire(s.waiter, uint64(s.Now().Microseconds()))
	s.flush()
	return s.waiter.Seq
}

func (s *served) Release() {
	s.algorithm.Release(s.waiter)
	s.flush()
}

func (s *served) Receive(from lock.Peer, m Message) {
	s.algorithm.Receive(from, m.served)
	s.flush()
}

func (s *served) flush() {
	for _, e := range s.out.Sends {
		s.Send(e.To, Message{Kind: Kind(e.Kind.String()), served: e.Message})
	}
	for range s.out.Granted {
		s.Enter()
	}
	s.out.Sends, s.out.Granted = s.out.Sends[:0], s.out.Granted[:0]
}

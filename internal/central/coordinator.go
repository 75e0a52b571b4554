package central

import (
	"cmp"
	"slices"

	"github.com/ralock/ralock/internal/list"
	"github.com/ralock/ralock/internal/lock"
)

// coordinator keeps the whole cluster's line for every name in use.
type coordinator struct {
	answer func(lock.Peer, lock.Message)

	clients  [lock.MaxPeers]client
	lines    map[string]*line
	arrivals uint64

	unreported lock.Set           // nothing is decided until this is empty
	early      list.List[request] // what was asked for meanwhile

	counter, maxCounter uint32

	// The last view's memory, for the reports.
	spareRequests spares[request]
	spareLines    spares[line]
}

// client is what the coordinator knows of one peer.
type client struct {
	requests map[key]*request
	serial   uint32         // of the next message
	reports  uint64         // how many have begun
	unsent   []lock.Message // Noted, until its first report is whole
}

// request stands in line for a peer's waiter. Its Waiter.Seq counts arrivals.
type request struct {
	lock.Waiter
	peer    lock.Peer
	key     key
	carried bool               // from the last view
	report  uint64             // the peer's last report that mentioned it
	line    *line              // nil while it is early
	link    list.Link[request] // in early, or in line.holders
}

// line is the state of one name.
type line struct {
	lock.Queue
	holders list.List[request]
}

func newCoordinator(g lock.Group, answer func(lock.Peer, lock.Message)) *coordinator {
	c := &coordinator{answer: answer, lines: map[string]*line{}, unreported: g.Peers, maxCounter: g.MaxCounter}
	for p := range g.Peers.All() {
		c.clients[p].requests = map[key]*request{}
	}
	return c
}

func (c *coordinator) receive(from lock.Peer, m lock.Message) {
	a := &c.clients[from]
	// After a gap only a new report counts, and one is sure to come. Going on
	// could take a report that lost a Holding for a whole one, or let a request
	// pass an earlier one that was lost.
	gap := int32(m.Counter - a.serial)
	if a.requests == nil || m.Kind.IsAnswer() || gap < 0 || gap > 0 && m.Kind != lock.Report {
		return
	}
	a.serial = m.Counter + 1

	switch m.Kind {
	case lock.Request, lock.Holding:
		c.mention(from, m)
		if m.Held {
			a.unsent = append(a.unsent, lock.Message{Kind: lock.Noted, Mode: m.Mode, Seq: m.Seq, Tag: m.Tag, Name: m.Name})
		}
	case lock.Release:
		if r := a.requests[keyIn(&m)]; r != nil {
			name := r.Name
			c.serve(name, c.drop(r))
		}
	case lock.Report:
		a.reports++
	case lock.Reported:
		c.reconcile(a)
		if c.unreported.Has(from) {
			c.unreported.Remove(from)
			if c.unreported.Empty() {
				c.begin()
			}
		}
	}
	if len(a.unsent) > 0 {
		c.sendNoted(from)
	}
}

// sendNoted waits for a peer's report. Until then, the list for that peer would not
// be made from what the coordinator knows.
func (c *coordinator) sendNoted(to lock.Peer) {
	if c.unreported.Has(to) {
		return
	}
	unsent := c.clients[to].unsent
	c.clients[to].unsent = nil
	for _, m := range unsent {
		c.answer(to, m)
	}
}

// mention handles a Request or a Holding, whether new or repeated.
func (c *coordinator) mention(from lock.Peer, m lock.Message) {
	a := &c.clients[from]
	if r := a.requests[keyIn(&m)]; r != nil {
		r.report = a.reports
		if r.Held && m.Kind == lock.Request {
			c.sendGrant(r) // the first may have been lost
		}
		return
	}
	r := c.spareRequests.take()
	r.Waiter = lock.Waiter{Name: m.Name, Mode: m.Mode, Try: m.Try, Held: m.Kind == lock.Holding, Owner: r}
	r.peer, r.key, r.report, r.carried = from, keyIn(&m), a.reports, c.unreported.Has(from)
	r.link.Value = r
	a.requests[keyIn(&m)] = r
	switch {
	case r.Held:
		r.line = c.lineFor(r.Name)
		r.line.Add(&r.Waiter)
		r.line.holders.Push(&r.link)
	case c.unreported.Empty():
		c.arrive(r)
	default:
		c.early.Push(&r.link)
	}
}

// reconcile drops what a whole report left out: its Release was lost.
func (c *coordinator) reconcile(a *client) {
	var names []string
	for _, r := range a.requests {
		if r.report != a.reports {
			names = append(names, r.Name)
			c.drop(r)
		}
	}
	slices.Sort(names)
	for _, name := range names {
		c.serve(name, c.lines[name])
	}
}

// begin lines up the early requests once every holder is known. Those carried
// over go first and in their old order, whoever was quickest to report.
func (c *coordinator) begin() {
	c.spareRequests, c.spareLines = nil, nil
	var carried []*request
	for r := range c.early.All() {
		if r.carried {
			c.early.Remove(&r.link)
			carried = append(carried, r)
		}
	}
	slices.SortFunc(carried, func(a, b *request) int {
		return cmp.Or(a.key.compare(b.key), cmp.Compare(a.peer, b.peer))
	})
	for _, r := range carried {
		c.admit(r)
	}
	for r := range c.early.All() {
		c.early.Remove(&r.link)
		c.arrive(r)
	}
}

// arrive admits a request. One that has waited on another node goes ahead of later ones.
func (c *coordinator) arrive(r *request) {
	var later []*lock.Waiter
	if r.key.tag != 0 {
		later = c.lineFor(r.Name).TakeBack(func(w *lock.Waiter) bool { return w.Owner.(*request).key.seq > r.key.seq })
	}
	c.admit(r)
	for _, w := range later {
		c.admit(w.Owner.(*request))
	}
}

// admit puts r at the back of its line, unless it is a try that would wait.
func (c *coordinator) admit(r *request) {
	l := c.lineFor(r.Name)
	if held := l.HeldAgainst(r.Mode); r.Try && (held || l.FirstPatient(r.Mode) != nil) {
		c.deny(r, held)
		return
	}
	c.arrivals++
	r.Seq, r.line = c.arrivals, l
	l.Add(&r.Waiter)
	c.serve(r.Name, l)
}

// serve grants from the front of l, which may be nil, and forgets it if idle.
func (c *coordinator) serve(name string, l *line) {
	if l == nil {
		return
	}
	for w := l.Head(); w != nil; w = l.Head() {
		r, held := w.Owner.(*request), l.HeldAgainst(w.Mode)
		switch {
		case held && w.Try: // it stood behind a try that waited for a counter
			c.deny(r, true)
		case held, w.Mode == lock.Exclusive && c.counter >= c.maxCounter:
			return
		default:
			c.grant(r)
		}
	}
	if l.Idle() {
		delete(c.lines, name)
	}
}

func (c *coordinator) grant(r *request) {
	if r.Mode == lock.Exclusive {
		c.counter++
	}
	r.Counter = c.counter
	r.line.Enter(&r.Waiter)
	r.line.holders.Push(&r.link)
	c.sendGrant(r)
}

func (c *coordinator) sendGrant(r *request) {
	c.answer(r.peer, lock.Message{Kind: lock.Grant, Mode: r.Mode, Counter: r.Counter, Seq: r.key.seq, Tag: r.key.tag, Name: r.Name})
}

func (c *coordinator) deny(r *request, held bool) {
	c.answer(r.peer, lock.Message{Kind: lock.Busy, Mode: r.Mode, Held: held, Seq: r.key.seq, Tag: r.key.tag, Name: r.Name})
	c.drop(r)
}

// drop ends r, and returns the line it was in.
func (c *coordinator) drop(r *request) *line {
	l := r.line
	if l == nil {
		c.early.Remove(&r.link)
	} else {
		l.holders.Remove(&r.link)
		l.Remove(&r.Waiter)
	}
	delete(c.clients[r.peer].requests, r.key)
	return l
}

func (c *coordinator) lineFor(name string) *line {
	l := c.lines[name]
	if l == nil {
		l = c.spareLines.take()
		c.lines[name] = l
	}
	return l
}

// awaits returns the peers that must report, or release name, before its line moves.
func (c *coordinator) awaits(name string) lock.Set {
	peers := c.unreported
	if l := c.lines[name]; l != nil {
		for r := range l.holders.All() {
			peers.Add(r.peer)
		}
	}
	return peers
}

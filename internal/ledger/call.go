package ledger

import (
	"maps"
	"slices"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/list"
)

const (
	// window bounds the size of the requests that one node has with the keeper. That
	// bounds the keeper's queue, which must refuse nothing: it could be refusing the
	// repeat of a write that is still to take effect.
	window = 1 << 20
	// maxCalls bounds the size of all of a node's requests. Outcomes are taken
	// regardless, since each follows a write.
	maxCalls = 64 << 20
)

// call is a request of this node that awaits its answer.
type call struct {
	id        uint64
	request   *Request
	sending   uint64 // the number of its last sending in this view, or 0
	cancelled bool
	link      list.Link[call] // in ready or sent
}

type calls struct {
	byID        map[uint64]*call
	ready, sent list.List[call]
	// byRun lines up the calls of each run. Only the first is ready or sent, since
	// a repeat could otherwise undo a later request.
	byRun map[string][]*call

	size, sentSize      int
	lastID, lastSending uint64
}

func newCalls() calls { return calls{byID: map[uint64]*call{}, byRun: map[string][]*call{}} }

// Submit starts a request, and returns the number that its answer will have, which is
// never 0. The machine repeats it on each new connection and, unless it is a Write,
// in each new view. The requests of one run take effect in the order submitted.
// The caller must not change the request's Names afterwards.
func (m *Machine) Submit(request Request, now clock.Time) uint64 {
	m.calls.lastID++
	c := &call{id: m.calls.lastID, request: &request}
	c.link.Value = c
	switch {
	case request.check() != nil:
		m.answer(c, Answer{Result: Invalid})
	case request.Op == Write && !m.inStep:
		m.answer(c, Answer{Result: Void})
	case request.Op != Finish && m.calls.size+request.size() > maxCalls:
		m.answer(c, Answer{Result: Overloaded})
	default:
		m.calls.add(c)
		m.advance(now)
	}
	return c.id
}

// Cancel gives up on a request, which may yet take effect, and gets no answer. It
// reports false, and does nothing, if the answer has been given or the request is
// a Write that has been sent: that one's claim must keep its lock until the answer.
func (m *Machine) Cancel(id uint64, now clock.Time) bool {
	switch c := m.calls.byID[id]; {
	case c == nil, c.sending != 0 && c.request.Op == Write:
		return false
	case c.sending != 0:
		c.cancelled = true // it still takes room in the keeper's queue
	default:
		m.calls.remove(c)
		m.advance(now)
	}
	return true
}

func (cs *calls) add(c *call) {
	cs.byID[c.id] = c
	cs.size += c.request.size()
	owner := c.request.Owner
	if len(cs.byRun[owner]) == 0 {
		cs.ready.Push(&c.link)
	}
	if c.request.IsRun() {
		cs.byRun[owner] = append(cs.byRun[owner], c)
	}
}

func (cs *calls) remove(c *call) {
	delete(cs.byID, c.id)
	cs.size -= c.request.size()
	if c.sending != 0 {
		cs.sent.Remove(&c.link)
		cs.sentSize -= c.request.size()
	} else {
		cs.ready.Remove(&c.link)
	}
	owner := c.request.Owner
	line := slices.DeleteFunc(cs.byRun[owner], func(other *call) bool { return other == c })
	if len(line) == 0 {
		delete(cs.byRun, owner)
		return
	}
	cs.byRun[owner] = line
	if !line[0].link.Listed() {
		cs.ready.Push(&line[0].link)
	}
}

func (m *Machine) sendCalls() {
	cs := &m.calls
	for m.elected && cs.ready.Front() != nil && cs.sentSize < window {
		c := cs.ready.Front()
		cs.ready.Remove(&c.link)
		cs.sent.Push(&c.link)
		cs.sentSize += c.request.size()
		m.sendCall(c)
	}
}

func (m *Machine) sendCall(c *call) {
	m.calls.lastSending++
	c.sending = m.calls.lastSending
	m.sendToKeeper(Message{Kind: Ask, Call: c.id, Number: c.sending, Request: c.request})
}

func (m *Machine) repeatCalls() {
	for c := range m.calls.sent.All() {
		m.sendCall(c)
	}
}

// restartCalls readies the calls for a new view's keeper.
func (m *Machine) restartCalls() {
	old := m.calls
	m.calls = newCalls()
	m.calls.lastID, m.calls.lastSending = old.lastID, old.lastSending
	for _, id := range slices.Sorted(maps.Keys(old.byID)) {
		switch c := old.byID[id]; {
		case c.request.Op == Write:
			m.answer(c, Answer{Result: Void})
		case !c.cancelled:
			c.sending, c.link = 0, list.Link[call]{Value: c}
			m.calls.add(c)
		}
	}
}

// onTell takes only the answer to the last sending. After an earlier one's, a
// Write's claim would let go of its lock while the repeat can still make a record.
func (m *Machine) onTell(msg *Message) {
	if c := m.calls.byID[msg.Call]; c != nil && c.sending == msg.Number {
		m.calls.remove(c)
		m.answer(c, msg.Answer)
	}
}

func (m *Machine) answer(c *call, a Answer) {
	if !c.cancelled {
		a.Call = c.id
		m.Answers = append(m.Answers, a)
	}
}

package ledger

import (
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/lock"
	"github.com/ralock/ralock/membership"
)

// The hosts of a scenario. With equal copies, A is the keeper.
const (
	A = iota
	B
	C
	D
	E
)

const testLease = 5 * time.Second

// cluster is machines with real messages and disks. The test chooses the views.
type cluster struct {
	testing.TB
	now   time.Duration
	hosts []*host
	view  *membership.View
	links map[link][]Message
	sent  [Kinds]int

	stalled   map[link]bool
	committed map[[2]uint64]*Batch // by era and number
	onAnswer  func(*host, Answer)
}

type link struct{ from, to int }

type host struct {
	*Machine // nil while it is off
	index    int
	rate     time.Duration // of its clock, in thousandths
	starts   uint32
	disk     Copy
	writing  *Delta
	stuck    bool // its disk is slow or full
	answers  map[uint64]Answer
}

// newCluster returns members that are all active and in step.
func newCluster(t testing.TB, size int) *cluster {
	c := &cluster{TB: t, links: map[link][]Message{}, stalled: map[link]bool{}, committed: map[[2]uint64]*Batch{}}
	c.view = &membership.View{Lease: testLease}
	for range size {
		c.view.Members = append(c.view.Members, membership.Member{ID: c.addHost().id})
	}
	c.activateAll()
	return c
}

func (c *cluster) addHost() *host {
	h := &host{index: len(c.hosts), rate: 1000}
	c.hosts = append(c.hosts, h)
	c.start(h.index)
	return h
}

func (c *cluster) clock(h *host) clock.Time {
	return clock.Time(time.Duration(h.index+1)*time.Hour + c.now/1000*h.rate)
}

func (c *cluster) start(i int) {
	h := c.hosts[i]
	h.starts++
	h.Machine, h.answers = New(membership.ID(i+1), h.disk, c.clock(h)), map[uint64]Answer{}
}

func (c *cluster) crash(i int) {
	c.hosts[i].Machine, c.hosts[i].writing = nil, nil
	for other := range c.hosts {
		delete(c.links, link{i, other})
		delete(c.links, link{other, i})
	}
}

func (c *cluster) restart(hosts ...int) {
	for _, i := range hosts {
		c.crash(i)
		c.start(i)
	}
}

// chooseView makes the next view, in which the other members are down. Nobody has it yet.
func (c *cluster) chooseView(active ...int) *membership.View {
	next := *c.view
	next.Epoch++
	next.Members = slices.Clone(next.Members)
	for i := range next.Members {
		member := &next.Members[i]
		member.State = membership.Down
		if index := int(member.ID - 1); slices.Contains(active, index) {
			member.State, member.Incarnation = membership.Active, membership.Incarnation{Start: c.hosts[index].starts}
		}
	}
	c.view = &next
	return c.view
}

func (c *cluster) isActive(h *host, v *membership.View) bool {
	p, member := v.Find(membership.ID(h.index + 1))
	return member && v.Members[p].State == membership.Active && v.Members[p].Incarnation.Start == h.starts
}

func (c *cluster) install(hosts ...int) {
	for _, i := range hosts {
		if h := c.hosts[i]; h.Machine != nil {
			h.SetView(c.view, c.isActive(h, c.view), c.clock(h))
			c.flush(h)
		}
	}
}

// activate moves some hosts to a view of them. The others do not hear of it.
func (c *cluster) activate(active ...int) {
	c.chooseView(active...)
	c.install(active...)
	c.settle()
}

func (c *cluster) members() (hosts []int) {
	for _, member := range c.view.Members {
		hosts = append(hosts, int(member.ID-1))
	}
	return hosts
}

func (c *cluster) activateAll() { c.activate(c.members()...) }

// setMembers changes them as of the next view.
func (c *cluster) setMembers(hosts ...int) {
	next := *c.view
	next.Members, next.Since = nil, next.Epoch+1
	for _, i := range slices.Sorted(slices.Values(hosts)) {
		next.Members = append(next.Members, membership.Member{ID: membership.ID(i + 1)})
	}
	c.view = &next
}

func (c *cluster) recover(survivors ...int) {
	c.setMembers(survivors...)
	c.view.Era = c.view.Since
}

func (c *cluster) flush(h *host) {
	for i := range h.Sends {
		e := &h.Sends[i]
		c.sent[e.Kind]++
		if l := (link{h.index, int(e.Peer - 1)}); c.hosts[l.to].Machine != nil {
			c.links[l] = append(c.links[l], c.overTheWire(&e.Message))
		}
	}
	if kept := h.recent.batches; len(kept) > 0 {
		last := kept[len(kept)-1]
		key := [2]uint64{h.head.Era, last.Number}
		if other := c.committed[key]; other != nil && (other.Epoch != last.Epoch || other.Time != last.Time) {
			c.Fatalf("batch %d was committed twice, in epochs %d and %d", last.Number, other.Epoch, last.Epoch)
		}
		c.committed[key] = last
	}
	answers := h.Answers
	h.Sends, h.Answers = nil, nil
	for _, a := range answers {
		if _, again := h.answers[a.Call]; again {
			c.Fatalf("call %d was answered twice", a.Call)
		}
		h.answers[a.Call] = a
		if c.onAnswer != nil {
			c.onAnswer(h, a)
		}
	}
}

func (c *cluster) overTheWire(sent *Message) (got Message) {
	body := frame.Marshal(sent)[4:]
	if err := new(frame.Codec).Decode(body, &got); err != nil || len(body) >= frame.MaxSize {
		c.Fatalf("a message of kind %d and %d bytes: %v", sent.Kind, len(body), err)
	}
	return got
}

// deliver passes on the first message of a link, if there is one.
func (c *cluster) deliver(l link) bool {
	queue, h := c.links[l], c.hosts[l.to]
	if len(queue) == 0 {
		return false
	}
	c.links[l] = queue[1:]
	h.Receive(membership.ID(l.from+1), &queue[0], c.clock(h))
	c.flush(h)
	return true
}

// reset loses what is on the way between two hosts, and connects them again.
func (c *cluster) reset(a, b int) {
	delete(c.links, link{a, b})
	delete(c.links, link{b, a})
	c.connected(a, b)
	c.connected(b, a)
}

func (c *cluster) connected(i, to int) {
	if h := c.hosts[i]; h.Machine != nil && c.hosts[to].Machine != nil {
		h.Connected(membership.ID(to+1), c.clock(h))
		c.flush(h)
	}
}

// write begins a host's next write, or else finishes the one that is under way.
func (c *cluster) write(h *host) bool {
	switch {
	case h.Machine == nil || h.stuck:
		return false
	case h.writing != nil:
		h.disk.Apply(*h.writing)
		h.writing = nil
		h.Saved(c.clock(h))
		c.flush(h)
	case h.Dirty():
		delta, _ := h.Unsaved()
		h.writing = &delta
	default:
		return false
	}
	return true
}

func (c *cluster) tick(h *host) {
	if h.Machine != nil && h.Wake() <= c.clock(h) {
		h.Tick(c.clock(h))
		c.flush(h)
	}
}

// step gives each disk and link one turn, and reports whether any had work.
func (c *cluster) step() (busy bool) {
	for i, h := range c.hosts {
		busy = c.write(h) || busy
		for to := range c.hosts {
			l := link{i, to}
			busy = !c.stalled[l] && c.deliver(l) || busy
		}
	}
	return busy
}

func (c *cluster) settle() { c.stepUntil(nil) }

// stepUntil stops at a condition, which must come. With none it stops when there is nothing to do.
func (c *cluster) stepUntil(met func() bool) {
	c.Helper()
	for range 100_000 {
		switch {
		case met != nil && met():
			return
		case c.step():
		case met != nil:
			c.Fatal("the cluster came to rest first")
		default:
			return
		}
	}
	c.Fatal("the cluster does not come to rest")
}

// pass lets time go by, in steps.
func (c *cluster) pass(d time.Duration) {
	const steps = 50
	for range steps {
		c.now += d / steps
		for _, h := range c.hosts {
			c.tick(h)
		}
		c.settle()
	}
}

// ask is a request that has been submitted.
type ask struct {
	answers map[uint64]Answer
	call    uint64
}

func (a ask) answer() (Answer, bool) {
	answer, ok := a.answers[a.call]
	return answer, ok
}

func (a ask) isAnswered() bool {
	_, ok := a.answer()
	return ok
}

func (c *cluster) submit(i int, r Request) ask {
	h := c.hosts[i]
	call := h.Submit(r, c.clock(h))
	c.flush(h)
	return ask{h.answers, call}
}

func (c *cluster) wantAnswer(a ask, want Result) Answer {
	c.Helper()
	answer, ok := a.answer()
	if !ok || answer.Result != want {
		c.Fatalf("want %q; answered: %v, with %q", want, ok, answer.Result)
	}
	return answer
}

func (c *cluster) do(i int, r Request, want Result) Answer {
	c.Helper()
	a := c.submit(i, r)
	c.settle()
	return c.wantAnswer(a, want)
}

func (c *cluster) must(ok bool, want string) {
	c.Helper()
	if !ok {
		c.Fatalf("want that %s", want)
	}
}

// wantDoor checks what an exclusive claim of x would meet.
func (c *cluster) wantDoor(want Obstacle, hosts ...int) {
	c.Helper()
	for _, i := range hosts {
		if got := c.hosts[i].Door("x", lock.Exclusive, ""); got != want {
			c.Fatalf("the door of %c is %d, not %d", 'A'+i, got, want)
		}
	}
}

func (h *host) copy() (inMemory Copy) {
	for r := range recordsAfter(h.table.byKey, Key{}) {
		inMemory.Apply(Delta{Changes: slices.Values([]Change{{r.Key(), r}})})
	}
	inMemory.Head = h.head
	return inMemory
}

// wantOneLedger checks that all members have come to the same, in memory and on disk.
func (c *cluster) wantOneLedger() {
	c.Helper()
	c.settle()
	for _, h := range c.hosts {
		if h.Machine != nil {
			h.saveNow()
		}
	}
	c.settle()
	want := c.hosts[c.members()[0]].copy()
	for _, i := range c.members() {
		h := c.hosts[i]
		c.must(h.InStep() && h.Settled() && len(h.calls.byID) == 0 && h.head.Pending == nil, fmt.Sprintf("%c is at rest", 'A'+i))
		for _, got := range []Copy{h.copy(), h.disk} {
			same := slices.EqualFunc(got.Records, want.Records, func(a, b *Record) bool { return reflect.DeepEqual(a, b) })
			c.must(same && got.Head == want.Head, fmt.Sprintf("%c has the same ledger as the first", 'A'+i))
		}
	}
}

// request is one for the name x.
func request(op Op, owner string) Request {
	return Request{Op: op, Terms: Terms{Names: []string{"x"}, Owner: owner}}
}

func (r Request) with(change func(*Request)) Request {
	change(&r)
	return r
}

func (r Request) ttl(d time.Duration) Request { return r.with(func(r *Request) { r.TTL = d }) }
func (r Request) names(n ...string) Request   { return r.with(func(r *Request) { r.Names = n }) }
func (r Request) attempt(n uint64) Request    { return r.with(func(r *Request) { r.Attempt = n }) }
func (r Request) at(a Answer) Request         { return r.with(func(r *Request) { r.Revision = a.Revision }) }

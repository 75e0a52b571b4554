package ledger

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/ralock/ralock/internal/lock"
)

var seeds = flag.Int("seeds", 150, "how many random runs to make")

// trial is one random run. An oracle stands in for the lock algorithm: it grants a
// name to one claim at a time, and forgets them all at each view.
type trial struct {
	*cluster
	*rand.Rand
	calls  map[caller]*pendingCall
	locked map[string]*pendingCall
	tokens uint64

	holds   map[Key]promise
	ending  map[Key]uint64  // the highest batch that an End has named
	ended   map[uint64]bool // by token
	entered map[Key]uint64  // the token of each owner's last entry
	starts  map[Period]int

	doors map[*Machine]map[string]Obstacle // as each machine has last let them be known
}

type pendingCall struct {
	Request
	at      time.Duration
	hold    promise // as it stood when the request was made
	entered uint64  // the last entry of another owner by then
	ended   map[uint64]bool
}

// promise is a confirmed hold.
type promise struct {
	batch, token uint64
	until        time.Duration
}

var (
	trialNames  = []string{"x", "y"}
	trialOwners = []string{"o", "p"}
)

func TestRandomRuns(t *testing.T) {
	for seed := range uint64(*seeds) {
		func() {
			defer func() {
				if t.Failed() {
					t.Logf("seed %d", seed)
				}
			}()
			runTrial(t, seed)
		}()
	}
}

func runTrial(tb testing.TB, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	t := &trial{
		cluster: newCluster(tb, 1+random.IntN(5)), Rand: random,
		calls: map[caller]*pendingCall{}, locked: map[string]*pendingCall{}, holds: map[Key]promise{}, ending: map[Key]uint64{},
		ended: map[uint64]bool{}, entered: map[Key]uint64{}, starts: map[Period]int{}, doors: map[*Machine]map[string]Obstacle{},
	}
	t.onAnswer = t.judge
	for len(t.hosts) < 5 {
		t.addHost()
	}
	for _, h := range t.hosts {
		h.rate = 1000 + time.Duration(t.IntN(100))
	}
	faultEvery := 20 << t.IntN(4)
	for range 3000 {
		h := t.hosts[t.IntN(len(t.hosts))]
		switch {
		case t.IntN(faultEvery) == 0:
			t.fault(h)
		case t.IntN(8) == 0:
			t.use(h)
		default:
			t.work(h)
		}
		t.checkDoors(h)
	}

	for _, h := range t.hosts {
		h.stuck = false
	}
	t.activateAll()
	t.wantOneLedger()
	for r := range recordsAfter(t.hosts[t.members()[0]].table.byKey, Key{}) {
		t.must(r.Firm, "no tentative record is left")
	}
	for key := range t.holds {
		t.must(!t.isPromised(key) || t.hosts[t.members()[0]].table.find(key) != nil, "a confirmed hold is still there")
	}
}

func (t *trial) work(h *host) {
	t.now += time.Duration(t.IntN(20)) * time.Millisecond
	t.tick(h)
	if t.IntN(3) == 0 {
		t.write(h)
	}
	if h.view != t.view && t.IntN(3) == 0 {
		t.install(h.index)
	}
	for from := range t.hosts {
		if t.IntN(2) == 0 {
			t.deliver(link{from, h.index})
		}
	}
}

func (t *trial) fault(h *host) {
	switch other := t.IntN(len(t.hosts)); t.IntN(10) {
	case 0:
		t.cutPower(h)
		t.newView()
	case 1:
		for _, h := range t.hosts {
			t.cutPower(h)
		}
		t.newView()
	case 2:
		h.stuck, h.writing = t.IntN(2) == 0, nil
	case 3, 4:
		t.reset(h.index, other)
	case 5: // a new connection can carry messages before its ends are told of it
		delete(t.links, link{h.index, other})
		t.use(h)
		t.connected(h.index, other)
		t.connected(other, h.index)
	case 6:
		t.changeMembers(h)
	default:
		t.newView()
	}
}

func (t *trial) cutPower(h *host) {
	if h.writing != nil && t.IntN(2) == 0 {
		h.disk.Apply(*h.writing)
	}
	t.restart(h.index)
	for other := range t.hosts {
		t.connected(other, h.index)
	}
}

func (t *trial) newView() {
	t.chooseView(slices.DeleteFunc(t.members(), func(int) bool { return t.IntN(5) == 0 })...)
	clear(t.locked)
}

func (t *trial) changeMembers(h *host) {
	members := t.members()
	if !slices.ContainsFunc(members, func(i int) bool { return t.hosts[i].view == t.view && t.hosts[i].Settled() }) {
		return
	}
	if at := slices.Index(members, h.index); at < 0 {
		members = append(members, h.index)
	} else if len(members) > 1 {
		members = slices.Delete(members, at, at+1)
	}
	t.setMembers(members...)
	t.newView()
}

// use has a client do something through a host.
func (t *trial) use(h *host) {
	name, owner := trialNames[t.IntN(2)], trialOwners[t.IntN(2)]
	r := request(Write, owner).names(name).ttl(time.Duration(t.IntN(3)) * 3 * time.Second)
	switch t.IntN(7) {
	case 0:
		t.enter(h, name, "")
		return
	case 1:
		r.Op = Renew
	case 2, 3:
		record, obstacle := h.Find(name, owner)
		if obstacle != Held {
			return
		}
		r.Op, r.Revision = End, record.Revision
		t.ending[record.Key()] = max(t.ending[record.Key()], record.Revision.Batch)
	case 4:
		r.Owner, r.TTL = fmt.Sprint(run, t.Uint64()), r.TTL/10
		r.Period, r.Attempts = Period{name, time.Second, uint64(t.now / (5 * time.Second))}, 2
	}
	call := &pendingCall{Request: r, at: t.now, entered: t.lastEntry(name, r.Owner), ended: maps.Clone(t.ended)}
	if key := (Key{name, owner}); t.isPromised(key) {
		call.hold = t.holds[key]
	}
	if r.Op == Write {
		if !t.enter(h, name, r.Owner) {
			return
		}
		call.Token, t.locked[name] = t.tokens, call
	}
	t.calls[caller{lock.Peer(h.index), h.calls.lastID + 1}] = call
	t.submit(h.index, call.Request)
}

// enter lets a claim in if the oracle and the door do.
func (t *trial) enter(h *host, name, owner string) bool {
	granted := h.view == t.view && t.isActive(h, t.view) && t.locked[name] == nil
	if !granted || h.Door(name, lock.Exclusive, owner) != Clear {
		return false
	}
	for key := range t.holds {
		t.must(key.Name != name || key.Owner == owner || !t.isPromised(key), "nobody enters beside a confirmed hold")
	}
	t.tokens++
	t.entered[Key{name, owner}] = t.tokens
	return true
}

func (t *trial) lastEntry(name, notBy string) (last uint64) {
	for key, token := range t.entered {
		if key.Name == name && key.Owner != notBy {
			last = max(last, token)
		}
	}
	return last
}

func (t *trial) isPromised(key Key) bool {
	hold := t.holds[key]
	return hold.batch > t.ending[key] && t.now < hold.until
}

func (t *trial) judge(h *host, a Answer) {
	call := t.calls[caller{lock.Peer(h.index), a.Call}]
	key := Key{call.Names[0], call.Owner}
	if t.locked[key.Name] == call {
		delete(t.locked, key.Name)
	}
	switch {
	case a.Result == None:
		t.must(call.hold != t.holds[key] || !t.isPromised(key), "a confirmed hold is found")
	case a.Result != Done:
	case call.Op == End:
		if hold := t.holds[key]; hold.batch == call.Revision.Batch {
			t.ended[hold.token] = true
		}
	case call.hasPeriod():
		t.starts[call.Period]++
		t.must(t.starts[call.Period] <= call.Attempts, "a period has no more starts than attempts")
	default:
		t.must(a.Token > call.entered, "nobody else has entered during a hold")
		t.must(!call.ended[a.Token], "a released hold stays released")
		hold := promise{a.Revision.Batch, a.Token, 1000 * time.Hour}
		if a.Left > 0 {
			hold.until = call.at + a.Left*10/11
		}
		if hold.batch > t.holds[key].batch {
			t.holds[key] = hold
		}
	}
}

// checkDoors compares the door's counts with the records, and checks that each change was told.
func (t *trial) checkDoors(h *host) {
	if t.doors[h.Machine] == nil {
		t.doors[h.Machine] = map[string]Obstacle{}
		h.Replaced = true
	}
	for _, name := range trialNames {
		all, others := Clear, Clear
		for key := range h.Holds(Key{Name: name}) {
			if key.Name != name {
				break
			}
			_, obstacle := h.Find(name, key.Owner)
			all = max(all, obstacle)
			if key.Owner != "o" {
				others = max(others, obstacle)
			}
		}
		t.must(!h.InStep() || h.Door(name, lock.Shared, "") == all && h.Door(name, lock.Exclusive, "o") == others, "the door agrees with the records")
		t.must(t.doors[h.Machine][name] == all || h.Replaced || slices.Contains(h.Changed, name), "a change is told")
		t.doors[h.Machine][name] = all
	}
	h.Changed, h.Replaced = nil, false
}

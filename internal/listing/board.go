package listing

import (
	"cmp"
	"hash/fnv"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ralock/ralock/internal/clock"
)

// Board is the holders that a watcher is shown, put together from each member's news.
//
// News from two members can cross, so that a holder seems to enter before the
// last one has left. Of two that conflict, the board shows the later. Tokens
// settle which that is. Without them it goes by their ages, which a slow link can
// falsify, so the earlier one comes back if its member goes on vouching for it.
//
// The ledger's records are one more member. A run's record is shown only while none of
// its claims is. Their news crosses too, so it passes for the run itself at first.
type Board struct {
	names  map[string]map[holderID]*posted
	tokens map[string]uint64 // the highest of each recent name
	hidden map[uint64][]*posted
	size   int
	// nextChange is when the last listing goes out of date by itself.
	nextChange clock.Time
}

// Ledger is the member that records are posted as. No member has that id.
const Ledger = 0

type holderID struct {
	member, claim uint64
	hold          string
}

type posted struct {
	Row
	member  uint64
	entered clock.Time // at the latest
	hidden  bool
	// Until then, the record of an unfinished run is shown without its reason.
	runsUntil clock.Time
}

func (p *posted) id() holderID { return holderID{p.member, p.ID, p.Hold} }

const (
	holderOverhead = 600 // bytes, besides its text
	recentNames    = 64  // whose tokens outlast their holders
	// crossing is how far apart the news of a run's claim and of its record may be.
	crossing = 250 * time.Millisecond
)

func (p *posted) size() int {
	return holderOverhead + len(p.Name) + len(p.Label) + len(p.Command) + 2*len(p.Hold)
}

// NewBoard returns an empty board.
func NewBoard() *Board {
	return &Board{names: map[string]map[holderID]*posted{}, tokens: map[string]uint64{}, hidden: map[uint64][]*posted{}}
}

// Size returns about how many bytes the board takes.
func (b *Board) Size() int { return b.size }

// SizeOf returns what a row would add to Size.
func SizeOf(r *Row) int { return (&posted{Row: *r}).size() }

// Post takes a member's news of a holder, which arrived at now.
func (b *Board) Post(member uint64, r *Row, now clock.Time) {
	p := &posted{Row: *r, member: member, entered: now.Add(-r.Age)}
	if old := b.names[r.Name][p.id()]; old != nil {
		p.entered = min(p.entered, old.entered)
		b.remove(old)
	}
	if r.Kind == Freed {
		b.free(p, now)
		return
	}
	if r.Unfinished {
		p.runsUntil = p.entered.Add(crossing)
	}
	if !r.IsRecord() && r.Token != 0 && r.Token < b.tokens[r.Name] {
		return
	}
	if r.Token > b.tokens[r.Name] {
		if len(b.tokens) >= recentNames {
			clear(b.tokens)
		}
		b.tokens[r.Name] = r.Token
	}
	if b.names[r.Name] == nil {
		b.names[r.Name] = map[holderID]*posted{}
	}
	b.names[r.Name][p.id()] = p
	b.size += p.size()
}

// free does what the going of a holder means for the records.
func (b *Board) free(gone *posted, now clock.Time) {
	if !gone.IsRecord() {
		if record := b.names[gone.Name][holderID{Ledger, 0, gone.Hold}]; record != nil && record.Unfinished {
			record.runsUntil = now.Add(crossing)
		}
		return
	}
	for _, p := range b.names[gone.Name] {
		if p.IsRecord() {
			b.remove(p)
		}
	}
}

// NextChange returns when to render the board again, even with no news.
func (b *Board) NextChange() clock.Time { return b.nextChange }

func (b *Board) remove(p *posted) {
	holders := b.names[p.Name]
	delete(holders, p.id())
	if len(holders) == 0 {
		delete(b.names, p.Name)
	}
	b.size -= p.size()
}

// Heard says that a member still has the holders that it has not reported freed.
func (b *Board) Heard(member uint64) (changed bool) {
	changed = len(b.hidden[member]) > 0
	for _, p := range b.hidden[member] {
		p.hidden = false
	}
	delete(b.hidden, member)
	return changed
}

// Clear removes a member's holders.
func (b *Board) Clear(member uint64) {
	delete(b.hidden, member)
	for _, holders := range b.names {
		for _, p := range holders {
			if p.member == member {
				b.remove(p)
			}
		}
	}
}

// Render returns the board as a listing, and a digest that changes only with
// what is listed, not with time.
func (b *Board) Render(silent []string, now clock.Time) (text string, digest uint64) {
	var lines strings.Builder
	var line []byte
	sum := fnv.New64a()
	add := func(r Row) {
		line = r.Append(line[:0])
		lines.Write(line)
		r.Age, r.Expires, r.Unfinished = 0, 0, false
		if r.Hold != "" {
			r.ID = 0
		}
		line = r.Append(line[:0])
		sum.Write(line)
	}
	b.nextChange = clock.Never
	for _, name := range slices.Sorted(maps.Keys(b.names)) {
		for _, p := range b.settle(name) {
			row := p.Row
			row.Age = max(0, now.Sub(p.entered))
			if now < p.runsUntil {
				row.Kept, row.Expires = "", 0
				b.nextChange = min(b.nextChange, p.runsUntil)
			}
			add(row)
		}
	}
	add(Row{Kind: End, Hosts: silent})
	return lines.String(), sum.Sum64()
}

// settle returns the holders of a name that are to be shown.
func (b *Board) settle(name string) []*posted {
	var highest uint64
	running := map[string]bool{}
	for _, p := range b.names[name] {
		highest = max(highest, p.Token)
		if p.Hold != "" && !p.IsRecord() {
			running[p.Hold] = true
		}
	}
	var holders []*posted
	for _, p := range b.names[name] {
		switch outdone := p.Token != 0 && p.Token < highest; {
		case outdone && !p.IsRecord():
			b.remove(p)
		case !outdone && !p.hidden && !(p.IsRecord() && running[p.Hold]):
			holders = append(holders, p)
		}
	}
	slices.SortFunc(holders, func(p, q *posted) int { return cmp.Compare(q.entered, p.entered) })
	var company Company
	holders = slices.DeleteFunc(holders, func(p *posted) bool {
		p.hidden = !company.Admit(&p.Row)
		if p.hidden {
			b.hidden[p.member] = append(b.hidden[p.member], p)
		}
		return p.hidden
	})
	slices.SortFunc(holders, func(p, q *posted) int {
		return cmp.Or(cmp.Compare(p.Host, q.Host), cmp.Compare(p.Hold, q.Hold), cmp.Compare(p.ID, q.ID))
	})
	return holders
}

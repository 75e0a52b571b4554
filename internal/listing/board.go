package listing

import (
	"cmp"
	"hash/fnv"
	"maps"
	"slices"
	"strings"

	"github.com/ralock/ralock/internal/clock"
)

// Board is the holders that a watcher is shown, put together from each member's news.
//
// News from two members can cross, so that a holder seems to enter before the
// last one has left. Of two that conflict, the board shows the later. Tokens
// settle which that is. Without them it goes by their ages, which a slow link can
// falsify, so the earlier one comes back if its member goes on vouching for it.
type Board struct {
	names  map[string]map[holderID]*posted
	tokens map[string]uint64 // the highest of each recent name
	hidden map[uint64][]*posted
	size   int
}

type holderID struct{ member, claim uint64 }

type posted struct {
	Row
	member  uint64
	entered clock.Time // at the latest
	hidden  bool
}

const (
	holderOverhead = 600 // bytes, besides its text
	recentNames    = 64  // whose tokens outlast their holders
)

func (p *posted) size() int { return holderOverhead + len(p.Name) + len(p.Label) + len(p.Command) }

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
	id := holderID{member, r.ID}
	if old := b.names[r.Name][id]; old != nil {
		p.entered = min(p.entered, old.entered)
		b.remove(old)
	}
	if r.Kind == Freed || r.Token != 0 && r.Token < b.tokens[r.Name] {
		return
	}
	if r.Token != 0 {
		if len(b.tokens) >= recentNames {
			clear(b.tokens)
		}
		b.tokens[r.Name] = r.Token
	}
	if b.names[r.Name] == nil {
		b.names[r.Name] = map[holderID]*posted{}
	}
	b.names[r.Name][id] = p
	b.size += p.size()
}

func (b *Board) remove(p *posted) {
	holders := b.names[p.Name]
	delete(holders, holderID{p.member, p.ID})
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
		r.Age, r.Expires = 0, 0
		line = r.Append(line[:0])
		sum.Write(line)
	}
	for _, name := range slices.Sorted(maps.Keys(b.names)) {
		for _, p := range b.settle(name) {
			p.Age = max(0, now.Sub(p.entered))
			add(p.Row)
		}
	}
	add(Row{Kind: End, Hosts: silent})
	return lines.String(), sum.Sum64()
}

// settle returns the holders of a name that are to be shown.
func (b *Board) settle(name string) []*posted {
	var highest uint64
	for _, p := range b.names[name] {
		highest = max(highest, p.Token)
	}
	var holders []*posted
	for _, p := range b.names[name] {
		if p.Token != 0 && p.Token < highest {
			b.remove(p)
		} else if !p.hidden {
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
	slices.SortFunc(holders, func(p, q *posted) int { return cmp.Or(cmp.Compare(p.Host, q.Host), cmp.Compare(p.ID, q.ID)) })
	return holders
}

package node

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/clock/boottime"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/listing"
)

const (
	// claimsAtOnce is how many claims are looked at before the mutex is let go.
	claimsAtOnce = 4096
	// An index is kept for the next page, but can be made again. Those that are
	// kept have about as many entries as one of a full node.
	indexLife  = 5 * time.Second
	maxIndexes = 64
	maxEntries = core.MaxLocks + core.MaxLocks/4
)

// index is the claims that a filter selected at one time, in order.
type index struct {
	filter      listing.Filter
	holdersOnly bool
	made        clock.Time
	entries     []entry
	expiry      *time.Timer
}

type entry struct {
	listing.Key
	claim *core.Claim
}

// indexes are those in use.
type indexes struct {
	making sync.Mutex // held while a large one is made; taken before the node's mutex

	mu   sync.Mutex
	kept []*index // oldest first
}

// indexFor returns an index that is no older than the question's listing.
func (n *Node) indexFor(q *question) *index {
	all, since := n.indexes, cmp.Or(q.Index, boottime.Now())
	if x := all.newest(q); x != nil && x.made >= since {
		return x
	}
	x := &index{filter: q.Filter, holdersOnly: q.HoldersOnly}
	if claims, few := n.claimsFor(x, claimsAtOnce); few {
		n.fill(x, claims, &index{})
		all.keep(x)
		return x
	}

	all.making.Lock()
	defer all.making.Unlock()
	last := cmp.Or(all.newest(q), &index{})
	if last.made >= since { // it was made meanwhile
		return last
	}
	claims, _ := n.claimsFor(x, math.MaxInt)
	n.fill(x, claims, last)
	all.keep(x)
	return x
}

// claimsFor starts an index, and returns the claims to look at, unless they are too many.
func (n *Node) claimsFor(x *index, most int) (claims []*core.Claim, ok bool) {
	if x.filter.Name == "" {
		n.mu.Lock()
		held, waiting := n.site.Counts()
		n.mu.Unlock()
		if held+waiting > most {
			return nil, false
		}
		// A large allocation can be made to help the collector, so not under the mutex.
		claims = make([]*core.Claim, 0, held+waiting+held/8+waiting/8)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	x.made = boottime.Now()
	if x.filter.Name == "" {
		return n.site.AppendClaims(claims), true
	}
	claims = n.site.Claims(x.filter.Name)
	return claims, len(claims) <= most
}

// fill puts claims in an index. Sorting is most of the work, so the holders that
// the last index had are taken from there, in order.
func (n *Node) fill(x *index, claims []*core.Claim, last *index) {
	known := func(c *core.Claim) bool { return c.IsHolder() && c.Granted < last.made }
	if x.filter == (listing.Filter{}) {
		x.entries = make([]entry, 0, len(claims))
	}
	eachLocked(&n.mu, claims, func(c *core.Claim) {
		if !known(c) && (c.IsHolder() || c.State != core.Ended && !x.holdersOnly) {
			x.add(c)
		}
	})
	slices.SortFunc(x.entries, func(a, b entry) int { return a.Compare(&b.Key) })
	if len(last.entries) == 0 {
		return
	}
	fresh := slices.Clone(x.entries)
	x.entries = x.entries[:0]
	eachLocked(&n.mu, last.entries, func(e entry) {
		if e.claim.ID != e.ID || !known(e.claim) {
			return
		}
		for len(fresh) > 0 && fresh[0].Compare(&e.Key) < 0 {
			x.entries, fresh = append(x.entries, fresh[0]), fresh[1:]
		}
		x.entries = append(x.entries, e)
	})
	x.entries = append(x.entries, fresh...)
}

// eachLocked visits items under a mutex, which it lets go of now and then.
func eachLocked[T any](mu *sync.Mutex, items []T, visit func(T)) {
	for some := range slices.Chunk(items, claimsAtOnce) {
		mu.Lock()
		for _, item := range some {
			visit(item)
		}
		mu.Unlock()
	}
}

func (x *index) add(c *core.Claim) {
	for name := range namesOf(c) {
		if !x.filter.Matches(name) {
			continue
		}
		key := listing.Key{Name: name, ID: c.ID}
		if !c.IsHolder() {
			key.Seq = max(1, c.Seq(name))
		}
		x.entries = append(x.entries, entry{key, c})
	}
}

// find returns the claim that had a key, or nil.
func (x *index) find(key *listing.Key) *core.Claim {
	i, found := slices.BinarySearchFunc(x.entries, key, func(e entry, key *listing.Key) int { return e.Compare(key) })
	if !found {
		return nil
	}
	return x.entries[i].claim
}

// newest returns the latest index that fits a question, or nil.
func (all *indexes) newest(q *question) *index {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, x := range all.kept {
		if x.filter == q.Filter && x.holdersOnly == q.HoldersOnly {
			x.expiry.Reset(indexLife)
			return x
		}
	}
	return nil
}

// keep puts x in place of an older one of its kind, and makes room for it.
func (all *indexes) keep(x *index) {
	const onePage = 16 // such an index is seldom needed again
	if len(x.entries) <= onePage {
		return
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	all.kept = slices.DeleteFunc(all.kept, func(old *index) bool { return old.filter == x.filter && old.holdersOnly == x.holdersOnly })
	total := len(x.entries)
	for _, kept := range all.kept {
		total += len(kept.entries)
	}
	for len(all.kept) > 0 && (total > maxEntries || len(all.kept) >= maxIndexes) {
		total -= len(all.kept[0].entries)
		all.kept = slices.Delete(all.kept, 0, 1)
	}
	all.kept = append(all.kept, x)
	made := x.made // the timer must not keep the index in memory
	x.expiry = time.AfterFunc(indexLife, func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		all.kept = slices.DeleteFunc(all.kept, func(x *index) bool { return x.made == made })
	})
}

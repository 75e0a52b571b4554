package founding

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/ralock/ralock/membership"
)

var (
	seeds     = flag.Int("seeds", 10_000, "how many random foundings to run")
	firstSeed = flag.Int("seed", 0, "the first seed")
)

// TestRandomFoundings interleaves the lookups, questions and writes of a few hosts with
// crashes, wipes, failing disks, silence and partial DNS, within the package's assumptions.
// There must never be two clusters. Once the faults end, every host must get into one.
func TestRandomFoundings(t *testing.T) {
	foundedUnderFaults := 0
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		w := newWorld(seed)
		err := w.suffer()
		if w.cluster() != nil {
			foundedUnderFaults++
		}
		if err == nil {
			err = w.heal()
		}
		if err != nil {
			t.Fatalf("-seed %d: %v", seed, err)
		}
	}
	t.Logf("%d of %d runs had a cluster before their faults ended", foundedUnderFaults, *seeds)
}

var errSilent = errors.New("silent")

type world struct {
	random *rand.Rand
	terms  Terms
	hosts  []*host // the founders, and then those that were added once there was a cluster
	lastID membership.ID
	// How often each fault strikes, in percent.
	crashes, wipes, diskErrors, silence, omissions int
	hiding                                         int // a lookup leaves out those who have the cluster
}

type host struct {
	disk    membership.State
	founder *Founder // nil while it is down

	// It is in a round, or else storing a step, or else about to look up its addresses.
	unasked []*host
	round   *Round
	storing *Step
}

func newWorld(seed int) *world {
	w := &world{random: rand.New(rand.NewPCG(uint64(seed), 0))}
	w.terms = Terms{Size: []int{1, 2, 3, 3, 3, 4, 5}[w.random.IntN(7)], Lease: time.Second, Algorithm: "ra"}
	w.crashes, w.wipes, w.diskErrors = w.random.IntN(4), w.random.IntN(3), w.random.IntN(20)
	w.silence, w.omissions = w.random.IntN(30), w.random.IntN(30)
	w.hiding = []int{0, 90, 100}[w.random.IntN(3)]
	for range w.terms.Size {
		w.addHost()
	}
	return w
}

func (w *world) chance(percent int) bool { return w.random.IntN(100) < percent }

func (w *world) addHost() {
	w.lastID++
	w.hosts = append(w.hosts, &host{disk: membership.State{ID: w.lastID, Name: fmt.Sprint("h", len(w.hosts))}})
}

// suffer runs hosts in bursts, so that some get far ahead of others.
func (w *world) suffer() error {
	for range 20 * w.terms.Size {
		if w.cluster() != nil && len(w.hosts) < 2*w.terms.Size && w.chance(70) {
			w.addHost()
		}
		h := w.hosts[w.random.IntN(len(w.hosts))]
		for range 1 + w.random.IntN(12) {
			if err := w.run(h); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *world) heal() error {
	w.crashes, w.wipes, w.diskErrors, w.silence, w.omissions, w.hiding = 0, 0, 0, 0, 0, 0
	for range 200 {
		waiting := false
		for _, h := range w.hosts {
			waiting = waiting || h.disk.View == nil
			if err := w.run(h); err != nil {
				return err
			}
		}
		if !waiting {
			return nil
		}
	}
	return errors.New("a host has no cluster, though the faults have ended")
}

// run takes one host a little further.
func (w *world) run(h *host) error {
	switch {
	case w.chance(w.wipes) && w.mayWipe(h):
		w.lastID++
		*h = host{disk: membership.State{ID: w.lastID, Name: h.disk.Name}}
	case w.chance(w.crashes):
		*h = host{disk: h.disk}
	case h.founder == nil:
		h.founder = New(h.disk, h.disk.Name, w.terms)
	case h.disk.View != nil:
	case h.storing != nil:
		return w.store(h)
	case h.round == nil:
		h.round, h.unasked = &Round{}, w.resolve()
	case len(h.unasked) > 0:
		w.ask(h.round, h.unasked[0])
		h.unasked = h.unasked[1:]
	default:
		step := h.founder.Review(*h.round)
		h.round = nil
		if step.Wait == nil {
			h.storing = &step
		}
	}
	return nil
}

// mayWipe lets the last copy of a cluster go only while no hosts have been added, since
// those would then be too many founders.
func (w *world) mayWipe(victim *host) bool {
	for _, h := range w.hosts {
		if h != victim && h.disk.View != nil {
			return true
		}
	}
	return len(w.hosts) == w.terms.Size
}

// resolve returns some hosts. If there is a cluster, one of them has it. But while a
// founder has it, another founder will do, though that has not heard or is the asker.
func (w *world) resolve() (found []*host) {
	view, hidden := w.cluster(), w.chance(w.hiding)
	var member, unaware *host
	founderKnows := false
	for _, i := range w.random.Perm(len(w.hosts)) {
		h := w.hosts[i]
		knows := h.disk.View != nil
		if !w.chance(w.omissions) && !(hidden && knows) {
			found = append(found, h)
		}
		if view == nil {
			continue
		}
		_, isFounder := view.Find(h.disk.ID)
		if knows {
			member, founderKnows = h, founderKnows || isFounder
		} else if isFounder {
			unaware = h
		}
	}
	if founderKnows && unaware != nil {
		return append(found, unaware)
	}
	if member != nil {
		return append(found, member)
	}
	return found
}

func (w *world) ask(round *Round, h *host) {
	if h.founder == nil || w.chance(w.silence) {
		round.Silence = errSilent
		return
	}
	report := h.founder.Report()
	report.View = h.disk.View
	round.Reports = append(round.Reports, report)
}

func (w *world) store(h *host) error {
	step := h.storing
	h.storing = nil
	if w.chance(w.diskErrors) {
		return nil
	}
	if step.Agree != nil {
		h.disk.Agreed = step.Agree
		h.founder.Stored(step.Agree)
		return nil
	}
	if other := w.cluster(); other != nil && other.Cluster != step.Enter.Cluster {
		return fmt.Errorf("%s enters a cluster of %v, beside one of %v", h.disk.Name, step.Enter.Members, other.Members)
	}
	h.disk.View, h.disk.Agreed = step.Enter, nil
	return nil
}

// cluster returns the view that is on some disk, or nil.
func (w *world) cluster() *membership.View {
	for _, h := range w.hosts {
		if h.disk.View != nil {
			return h.disk.View
		}
	}
	return nil
}

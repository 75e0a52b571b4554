package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/clock/boottime"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/hint"
	"github.com/ralock/ralock/membership"
	"github.com/ralock/ralock/membership/founding"
	"github.com/ralock/ralock/wire"
)

// The asking and storing of Config.BootstrapExpect. Package founding has the rules.

// maxAsked bounds the addresses that a founder is asking at any moment.
const maxAsked = founding.MaxSize

func (c *Config) terms() founding.Terms {
	return founding.Terms{Size: c.BootstrapExpect, Lease: cmp.Or(c.Lease, core.DefaultLease), Algorithm: cmp.Or(c.Algorithm, core.DefaultAlgorithm)}
}

func (c *Config) checkFounding() error {
	if c.BootstrapExpect == 0 {
		return nil
	}
	if len(c.Join) == 0 {
		return hint.Add(errors.New("a founder needs addresses at which to look for the others"), "give --join with --bootstrap-expect")
	}
	terms := c.terms()
	return cmp.Or(founding.CheckSize(terms.Size), membership.CheckLease(terms.Lease), core.CheckAlgorithm(terms.Algorithm))
}

// Report tells a founder how this node stands.
func (l links) Report() founding.Report {
	l.n.mu.Lock()
	defer l.n.mu.Unlock()
	report := l.n.founder.Report()
	report.View = l.n.view
	return report
}

func (n *Node) isFoundingLocked() bool { return n.config.BootstrapExpect > 0 && n.view == nil }

// found gives a founder its first view, by founding a cluster or hearing of one, and
// returns the state that is then on disk. The state machine has nothing to store before that.
func (n *Node) found(state membership.State, keys wire.Keyring) membership.State {
	const slowest = time.Second
	quickest := time.Duration(n.config.BootstrapExpect) * 4 * time.Millisecond // a round asks them all
	waits := waitLog{loggedAt: n.started}
	inquiry := n.mesh.Inquire()
	defer inquiry.Close()
	for pause := quickest; n.config.BootstrapExpect > 0 && state.View == nil && n.ctx.Err() == nil; {
		step := n.founder.Review(n.askAround(inquiry))
		problem := step.Wait
		if problem == nil {
			state, problem = n.takeStep(step, state, keys)
		}
		n.mu.Lock()
		n.joinErr = problem
		n.mu.Unlock()
		if problem == nil {
			pause = quickest
			continue
		}
		if n.ctx.Err() == nil && waits.isDue(problem, boottime.Now()) {
			n.log.Warn().Err(problem).Msg("cannot found or join a cluster yet")
		}
		select {
		case <-time.After(pause):
		case <-n.ctx.Done():
		}
		pause = min(2*pause, slowest)
	}
	return state
}

// takeStep stores a step before it acts on it, and returns the state that is on disk.
func (n *Node) takeStep(step founding.Step, stored membership.State, keys wire.Keyring) (membership.State, error) {
	state := stored
	state.View, state.Agreed = step.Enter, step.Agree
	err := n.watchWrite(func() error {
		if step.Enter != nil { // the cluster has proved the key right
			if err := n.dir.SaveKey(keys.File()); err != nil {
				return err
			}
		}
		return n.dir.Save(state)
	})
	if err != nil {
		return stored, fmt.Errorf("founding waits for the disk: %w; free or mend it", err)
	}

	if view := step.Agree; view != nil {
		n.mu.Lock()
		n.founder.Stored(view)
		n.mu.Unlock()
		n.log.Info().Stringer("cluster", view.Cluster).Strs("founders", view.Names(view.InState(membership.Down))).Msg("agreed to found a cluster")
		return state, nil
	}
	_, isMember := step.Enter.Find(state.ID)
	n.log.Info().Stringer("cluster", step.Enter.Cluster).Bool("founder", isMember).Msg("has a cluster")
	n.update(func(m *membership.Machine, now clock.Time) {
		m.Receive(state.ID, &membership.Message{Kind: membership.Announce, View: step.Enter}, now)
	})
	return state, nil
}

// askAround asks every address of every sponsor, until one has a cluster.
func (n *Node) askAround(inquiry *wire.Inquiry) founding.Round {
	ctx, cancel := context.WithCancel(n.ctx)
	defer cancel()
	var (
		asks     sync.WaitGroup
		places   = make(semaphore, maxAsked)
		mu       sync.Mutex
		reports  []founding.Report
		failures []attempt
	)
	note := func(where string, report founding.Report, err error) {
		mu.Lock()
		defer mu.Unlock()
		if err != nil {
			failures = append(failures, attempt{where, err})
			return
		}
		reports = append(reports, report)
		if report.View != nil {
			cancel()
		}
	}
	for _, sponsor := range n.config.Join {
		asks.Go(func() {
			addresses, err := resolve(ctx, sponsor, defaultPort)
			if err != nil {
				note(sponsor, founding.Report{}, err)
			}
			for _, address := range addresses {
				if err := places.acquire(ctx); err != nil {
					note(sponsor, founding.Report{}, err)
					return
				}
				asks.Go(func() {
					defer places.release()
					report, err := n.askReport(ctx, inquiry, address)
					if err == nil || mustAnswer(address, addresses, n.port.Advertised.Addr()) {
						note(address.String(), report, err)
					}
				})
			}
		})
	}
	asks.Wait()
	slices.SortFunc(failures, func(a, b attempt) int { return strings.Compare(a.sponsor, b.sponsor) })
	return founding.Round{Reports: reports, Silence: summarize(failures)}
}

func (n *Node) askReport(ctx context.Context, inquiry *wire.Inquiry, address netip.AddrPort) (founding.Report, error) {
	switch err := n.checkSponsor(address); {
	case errors.Is(err, wire.ErrSelf):
		return links{n}.Report(), nil
	case err != nil:
		return founding.Report{}, errors.New(hint.Text(err))
	}
	return inquiry.Ask(ctx, address.String())
}

// mustAnswer reports whether the silence of one of a name's addresses holds back a
// founding. An agent listens on one kind of address, where its host's name may have
// two; and Debian gives a host's own name a loopback address.
func mustAnswer(address netip.AddrPort, ofName []netip.AddrPort, own netip.Addr) bool {
	if address.Addr().IsLoopback() && !own.IsLoopback() {
		return false
	}
	likeOwn := func(a netip.AddrPort) bool { return a.Addr().Is4() == own.Is4() }
	return likeOwn(address) || !slices.ContainsFunc(ofName, likeOwn)
}

// waitLog says when to log a founder's reason to wait: once it has lasted a second,
// and otherwise twice a minute.
type waitLog struct {
	reason          string
	since, loggedAt clock.Time
}

func (w *waitLog) isDue(problem error, now clock.Time) bool {
	if problem.Error() != w.reason {
		w.reason, w.since = problem.Error(), now
	}
	isNews := w.loggedAt < w.since && now.Sub(w.since) >= time.Second
	if !isNews && now.Sub(w.loggedAt) < 30*time.Second {
		return false
	}
	w.loggedAt = now
	return true
}

// noteUnusedTerms warns of settings that would seem to change a cluster which exists.
func (n *Node) noteUnusedTerms(view *membership.View) {
	c := &n.config
	if cmp.Or(c.Lease, view.Lease) != view.Lease || cmp.Or(c.Algorithm, view.Algorithm) != view.Algorithm {
		n.log.Warn().Stringer("lease", view.Lease).Str("algorithm", view.Algorithm).
			Msg("the cluster keeps its lease and algorithm, since those settings apply only to a founding; change them with `ralock reconfigure`")
	}
}

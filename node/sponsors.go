package node

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/clock/boottime"
	"github.com/ralock/ralock/internal/hint"
	"github.com/ralock/ralock/membership"
	"github.com/ralock/ralock/wire"
)

// sponsors contacts the addresses of [Config.Join].
type sponsors struct {
	node      *Node
	contacted bool // at least once
	warned    clock.Time
}

// attempt is how a try at one sponsor ended.
type attempt struct {
	sponsor string
	err     error
}

// contact tries every sponsor, if the node needs one. It returns only an error
// that trying again will not cure.
func (s *sponsors) contact() error {
	n := s.node
	n.mu.Lock()
	view, quorate, founding := n.view, n.quorateLocked(), n.isFoundingLocked()
	n.mu.Unlock()
	alone := view != nil && len(view.Members) == 1
	if founding || quorate && !alone {
		return nil
	}
	starting := !s.contacted
	s.contacted = true

	failures, linked := s.tryAll()
	// A node whose members are all gone has only its sponsors to bring it up to date.
	for id := range n.mesh.Links() {
		n.update(func(m *membership.Machine, now clock.Time) { m.Connected(id, now) })
	}
	n.mu.Lock()
	n.joinErr = summarize(failures)
	n.mu.Unlock()

	for _, failure := range failures {
		var fatal error
		if alone {
			fatal = failure.stopsFounder(starting)
		} else if view == nil && !linked {
			fatal = failure.stopsNewcomer()
		}
		if fatal != nil {
			return fatal
		}
	}
	if linked || alone { // it needs no other sponsor, but a wrong key is still news
		failures = slices.DeleteFunc(failures, func(a attempt) bool { return !errors.Is(a.err, wire.ErrWrongKey) })
	}
	s.warn(failures)
	return nil
}

// tryAll tries the sponsors at once. The node's own address counts for nothing.
func (s *sponsors) tryAll() (failures []attempt, linked bool) {
	attempts := make([]attempt, len(s.node.config.Join))
	var dials sync.WaitGroup
	for i, sponsor := range s.node.config.Join {
		dials.Go(func() { attempts[i] = attempt{sponsor, s.introduce(sponsor)} })
	}
	dials.Wait()
	for _, a := range attempts {
		if a.err == nil {
			linked = true
		} else if !errors.Is(a.err, wire.ErrSelf) {
			failures = append(failures, a)
		}
	}
	return failures, linked
}

// introduce links to any of a sponsor's addresses. A name may stand for the
// whole cluster, and is looked up each time.
func (s *sponsors) introduce(sponsor string) error {
	addresses, err := resolve(s.node.ctx, sponsor, defaultPort)
	if err != nil {
		return err
	}
	var failures []error
	for _, address := range addresses {
		err := s.introduceAt(address)
		if err == nil {
			return nil
		}
		if !errors.Is(err, wire.ErrSelf) {
			failures = append(failures, err)
		}
	}
	return cmp.Or(errors.Join(failures...), wire.ErrSelf)
}

var errNoZone = errors.New("a link-local address needs a zone, as in [fe80::1%eth0]")

func (s *sponsors) introduceAt(address netip.AddrPort) error {
	if err := s.node.checkSponsor(address); err != nil {
		return err
	}
	return s.node.mesh.Introduce(address.String())
}

// checkSponsor returns why an address is not to be dialled.
func (n *Node) checkSponsor(address netip.AddrPort) error {
	port := n.port
	switch {
	case address == port.Advertised:
		return wire.ErrSelf
	case port.Advertised.Addr().IsLoopback() && !address.Addr().IsLoopback():
		return errLoopback
	case wire.NeedsZone(address.Addr()) && port.Zone == "":
		return errNoZone
	}
	return nil
}

// stopsFounder returns an error if the sponsor shows that two clusters were founded.
func (a attempt) stopsFounder(starting bool) error {
	switch {
	case errors.Is(a.err, wire.ErrOtherCluster):
		return hint.Add(fmt.Errorf("this node founded a cluster, and %s belongs to another", a.sponsor),
			"`ralock init` was run twice. Wipe the data directory of one of them and let it join the other")
	case errors.Is(a.err, wire.ErrWrongKey) && starting: // later, a newcomer's mistake must not cost holders their locks
		return hint.Add(fmt.Errorf("this node founded a cluster, and the agent at %s has a different key", a.sponsor),
			"give it this one's cluster.key or, if `ralock init` was run twice, wipe the data directory of one and let it join the other")
	}
	return nil
}

// stopsNewcomer returns an error if the node could never join through the sponsor.
func (a attempt) stopsNewcomer() error {
	if errors.Is(a.err, wire.ErrWrongKey) {
		return hint.Add(fmt.Errorf("cannot join through %s: wrong key, %w", a.sponsor, wire.ErrWrongKey),
			"give a copy of that cluster's cluster.key with --key-file")
	}
	if errors.Is(a.err, wire.ErrVersion) || errors.Is(a.err, errLoopback) || errors.Is(a.err, errNoZone) {
		return fmt.Errorf("cannot join through %s: %w", a.sponsor, a.err)
	}
	return nil
}

// warn logs failures, at most twice a minute.
func (s *sponsors) warn(failures []attempt) {
	now := boottime.Now()
	if len(failures) == 0 || s.node.ctx.Err() != nil || s.warned != 0 && now.Sub(s.warned) < 30*time.Second {
		return
	}
	s.warned = now
	s.node.log.Warn().Err(summarize(failures)).
		Msg("cannot join through a sponsor; check its address, that it is a running member, and that its port is open. Still trying")
}

// summarize gives each cause once, after the sponsors that it applies to.
func summarize(failures []attempt) error {
	if len(failures) == 0 {
		return nil
	}
	var order, parts []string
	sponsors := map[string][]string{}
	for _, a := range failures {
		for _, cause := range causes(a.err) {
			if sponsors[cause] == nil {
				order = append(order, cause)
			}
			if !slices.Contains(sponsors[cause], a.sponsor) {
				sponsors[cause] = append(sponsors[cause], a.sponsor)
			}
		}
	}
	for _, cause := range order {
		parts = append(parts, strings.Join(sponsors[cause], ", ")+": "+cause)
	}
	return errors.New(strings.Join(parts, "; "))
}

// causes describes the errors that err joins, without the addresses that set them apart.
func causes(err error) (texts []string) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, each := range joined.Unwrap() {
			texts = append(texts, causes(each)...)
		}
		return texts
	}
	if errors.Is(err, wire.ErrNoCluster) {
		return []string{"not in a cluster either"}
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return []string{lookup.Err}
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return []string{errno.Error()}
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return []string{op.Err.Error()}
	}
	return []string{err.Error()}
}

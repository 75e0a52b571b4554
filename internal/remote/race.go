package remote

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

const (
	// lookupWait is how long names may take before the known addresses are tried.
	// Without it, the name that resolves first would get every client.
	lookupWait = 50 * time.Millisecond
	// recallWait is how long a name may take before its earlier addresses are tried. The
	// failure that makes a holder move may have taken a DNS server with it.
	recallWait = 300 * time.Millisecond
	// stagger is what a silent member costs: the next is then tried beside it.
	stagger = 120 * time.Millisecond
	// Once every address is being tried, the silent ones get so long to improve on an
	// unfit member, or on a refusal of the key.
	unfitWait  = 300 * time.Millisecond
	denialWait = time.Second
	// An address that failed is tried again for as long as another is silent.
	firstRetry, longestRetry = 100 * time.Millisecond, 500 * time.Millisecond
)

var errSilent = errors.New("no answer")

// race is one dial, over all of a dialer's addresses. Only run's goroutine changes it.
type race struct {
	ctx    context.Context // ends with the dial
	dialer *Dialer
	hello  []byte
	wish   Wish

	lookups  chan lookup
	attempts chan attempt

	unresolved int
	untried    []string         // addresses, in the order to try them
	failures   map[string]error // by name or address; errSilent until there is an outcome
	resolved   map[string]bool  // the addresses that DNS gave in this dial
	unfit      *Conn            // to settle for
	denial     error
}

type lookup struct {
	server string
	addrs  []string
	err    error
}

type attempt struct {
	addr string
	conn *Conn
	err  error
}

func newRace(ctx context.Context, d *Dialer, hello []byte, wish Wish) *race {
	return &race{
		ctx: ctx, dialer: d, hello: hello, wish: wish,
		lookups: make(chan lookup), attempts: make(chan attempt), unresolved: len(d.servers),
		failures: map[string]error{}, resolved: map[string]bool{},
	}
}

func (r *race) run() (*Conn, error) {
	for _, server := range r.dialer.servers {
		go r.lookUp(server)
	}
	recall := time.After(recallWait)
	next := time.NewTimer(lookupWait)
	defer next.Stop()
	for r.hasHope() {
		select {
		case l := <-r.lookups:
			r.noteLookup(l)
			if r.unresolved == 0 {
				next.Reset(0)
			}
		case <-recall:
			for _, server := range r.dialer.servers {
				r.add(r.dialer.recall(server))
			}
		case a := <-r.attempts:
			if a.err == nil && !a.conn.Welcome.Node.Unfit {
				r.keepUnfit(nil)
				return a.conn, nil
			}
			if r.noteAttempt(a) {
				next.Reset(r.pause(0))
			}
		case <-next.C:
			if len(r.untried) == 0 && (r.unfit != nil || r.denial != nil) {
				return r.settle()
			}
			r.tryNext()
			next.Reset(r.pause(stagger))
		case <-r.ctx.Done():
			return r.settle()
		}
	}
	return r.settle()
}

// lookUp may outlast the dial. Under slow DNS, earlier addresses would otherwise never be replaced.
func (r *race) lookUp(server string) {
	ctx := r.ctx
	if r.dialer.recall(server) != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), dialTimeout)
		defer cancel()
	}
	addrs, err := r.dialer.resolve(ctx, server)
	send(r.ctx, r.lookups, lookup{server, addrs, err})
}

// hasHope reports whether any name or address has yet to give its first answer.
func (r *race) hasHope() bool {
	return r.unresolved > 0 || slices.Contains(slices.Collect(maps.Values(r.failures)), errSilent)
}

// pause returns the time until the next step, which is usual if that is to try an address.
func (r *race) pause(usual time.Duration) time.Duration {
	switch {
	case len(r.untried) > 0:
		return usual
	case r.unfit != nil:
		return unfitWait
	case r.denial != nil:
		return denialWait
	}
	return stagger // a name may still resolve
}

func (r *race) noteLookup(l lookup) {
	r.unresolved--
	if l.err != nil {
		r.failures[l.server] = l.err
		r.add(r.dialer.recall(l.server))
	}
	for _, addr := range l.addrs {
		r.resolved[addr] = true
		r.noteDenial(addr)
	}
	r.add(l.addrs)
}

// add puts new addresses in random places, which spreads clients over the members.
func (r *race) add(addrs []string) {
	for _, addr := range addrs {
		if _, known := r.failures[addr]; !known && len(r.failures) < maxServers {
			r.failures[addr] = errSilent
			r.untried = slices.Insert(r.untried, rand.IntN(len(r.untried)+1), addr)
		}
	}
	if i := slices.Index(r.untried, r.wish.Last); i >= 0 {
		r.untried = append(slices.Delete(r.untried, i, i+1), r.wish.Last)
	}
}

// noteAttempt takes anything but a fit member, and reports whether it is the first outcome at its address.
func (r *race) noteAttempt(a attempt) (first bool) {
	first = r.failures[a.addr] == errSilent
	r.failures[a.addr] = a.err
	if a.err == nil {
		r.keepUnfit(a.conn)
	}
	r.noteDenial(a.addr)
	return first
}

// noteDenial heeds only what DNS confirms, since an earlier address may be a stranger's by now.
func (r *race) noteDenial(addr string) {
	if err := r.failures[addr]; errors.Is(err, ErrDenied) && r.resolved[addr] {
		r.denial = fmt.Errorf("the agent at %s refused this client: %w", addr, err)
	}
}

func (r *race) keepUnfit(conn *Conn) {
	if r.unfit != nil {
		r.unfit.Socket.Close()
	}
	r.unfit = conn
}

func (r *race) tryNext() {
	if len(r.untried) > 0 {
		go r.keepTrying(r.untried[0])
		r.untried = r.untried[1:]
	}
}

// keepTrying reports attempts at an address, until it answers or the dial ends.
func (r *race) keepTrying(addr string) {
	for pause := firstRetry; ; pause = min(2*pause, longestRetry) {
		conn, err := r.dialer.greet(r.ctx, addr, r.hello, r.wish)
		reported := r.ctx.Err() == nil && send(r.ctx, r.attempts, attempt{addr, conn, err})
		if !reported && err == nil {
			conn.Socket.Close()
		}
		if err == nil || errors.Is(err, ErrDenied) {
			return
		}
		select {
		case <-time.After(pause):
		case <-r.ctx.Done():
			return
		}
	}
}

// settle returns the best that has come of a dial which found no fit member.
func (r *race) settle() (*Conn, error) {
	const mostReasons = 5
	switch {
	case r.unfit != nil:
		return r.unfit, nil
	case r.denial != nil:
		return nil, r.denial
	}
	var reasons []string
	for _, server := range slices.Sorted(maps.Keys(r.failures)) {
		reasons = append(reasons, fmt.Sprintf("%s: %v", server, r.failures[server]))
	}
	if more := len(reasons) - mostReasons; more > 0 {
		reasons = append(reasons[:mostReasons], fmt.Sprintf("and %d more", more))
	}
	if r.unresolved > 0 {
		reasons = append(reasons, "a name did not resolve in time")
	}
	return nil, fmt.Errorf("no member can be used (%s)", strings.Join(reasons, "; "))
}

package wire

import (
	"io"
	"net"
	"testing"

	"github.com/ralock/ralock/internal/clock/boottime"
	"github.com/ralock/ralock/internal/testcluster/poll"
	"github.com/ralock/ralock/membership"
)

var eventually = poll.Eventually

// newEnds returns meshes of one cluster, with ids from 1.
func newEnds(t *testing.T, n int) (ends []*end) {
	key := NewKey()
	for id := range membership.ID(n) {
		ends = append(ends, newEnd(t, Identity{Cluster: 1, ID: id + 1}, key))
	}
	return ends
}

func (e *end) linkTo(other *end) (link LinkState, ok bool) {
	link, ok = e.Links()[other.identity().ID]
	return link, ok
}

// pretendToHear keeps every link from counting as silent.
func (e *end) pretendToHear() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, p := range e.peers {
		if p.link != nil {
			p.link.heard.Store(int64(boottime.Now()))
		}
	}
}

func TestEitherEndHearsThatItsRedialWasRefused(t *testing.T) {
	for dies := range 2 {
		ends := newEnds(t, 2)
		dead, living := ends[dies], ends[1-dies]
		if err := living.Introduce(dead.identity().Addr); err != nil {
			t.Fatal(err)
		}
		living.Follow(viewOf(ends...))
		dead.listener.Close()
		dead.Close()
		eventually(t, "the refusal is reported", func() bool { return len(living.refused) > 0 })
		if got := <-living.refused; got != dead.identity().ID {
			t.Errorf("%v is said to refuse", got)
		}
	}
}

func TestRerouteFindsARelayBeforeTheLinkIsSilent(t *testing.T) {
	for asks := range 2 {
		ends := newEnds(t, 3)
		from, to, relay := ends[asks], ends[1-asks], ends[2]
		for _, pair := range [][2]*end{{from, to}, {from, relay}, {relay, to}} {
			if err := pair[0].Introduce(pair[1].identity().Addr); err != nil {
				t.Fatal(err)
			}
		}
		view := viewOf(ends...)
		view.Members[1-asks].Addr = "" // so that no direct dial can work
		from.Follow(view)
		from.Learn(to.identity().ID, "")

		eventually(t, "the link is relayed", func() bool {
			for _, e := range ends {
				e.pretendToHear()
			}
			from.Reroute(to.identity().ID)
			link, _ := from.linkTo(to)
			return link.Relayed
		})
	}
}

func TestASponsorWithALinkIsNotDialedAgain(t *testing.T) {
	ends := newEnds(t, 2)
	for range 3 {
		if err := ends[0].Introduce(ends[1].identity().Addr); err != nil {
			t.Fatal(err)
		}
	}
	if n := ends[1].accepted.Load(); n != 1 {
		t.Errorf("it was dialed %d times", n)
	}
}

func TestASponsorAtAGoneMembersAddressIsDialed(t *testing.T) {
	ends := newEnds(t, 2)
	view := viewOf(ends...)
	view.Members[1].ID = 9
	ends[0].Follow(view)
	eventually(t, "there is a link", func() bool {
		_ = ends[0].Introduce(ends[1].identity().Addr)
		_, ok := ends[0].linkTo(ends[1])
		return ok
	})
}

func TestAHandshakeThatWaitsHoldsUpNoOther(t *testing.T) {
	pacer := newPacer()
	stalled, other := net.Pipe()
	waiting := &pacedConn{Conn: stalled, pacer: pacer}
	waiting.begin()
	if len(pacer.turn) > 0 {
		t.Fatal("two handshakes could compute at once")
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = io.ReadAll(waiting)
		waiting.end()
	}()
	next := &pacedConn{pacer: pacer}
	next.begin()
	next.end()
	other.Close()
	<-done
}

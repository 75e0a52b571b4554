package wire

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/netio"
	"github.com/ralock/ralock/membership"
	"github.com/ralock/ralock/membership/founding"
)

var errFounding = errors.New("this node takes no links until it has stored a view")

// FoundingHandler is a [Handler] that answers [Mesh.AskReport].
type FoundingHandler interface {
	Report() founding.Report
}

// report is the one frame that answers a hello which asks for it.
type report struct{ founding.Report }

func (r *report) Fields(c *frame.Codec) {
	frame.Uint(c, &r.ID)
	c.String(&r.Name, membership.MaxText)
	c.String(&r.Addr, membership.MaxText)
	frame.Uint(c, &r.Terms.Size)
	frame.Uint(c, &r.Terms.Lease)
	c.String(&r.Terms.Algorithm, membership.MaxText)
	frame.Uint(c, &r.Agreed)
	hasView := r.View != nil
	c.Bool(&hasView)
	if hasView {
		frame.Record(c, fresh(c, &r.View), viewFields)
	}
	c.IgnoreRest()
}

// AskReport asks whichever agent is at addr whether it has a cluster, or would found
// one. It takes a connection of its own, so the answer is newer than the call.
func (m *Mesh) AskReport(ctx context.Context, addr string) (founding.Report, error) {
	return askReport(ctx, withZone(addr, m.zone()), m.tls, m.identity())
}

func askReport(ctx context.Context, addr string, config *tls.Config, self Identity) (founding.Report, error) {
	dialer := net.Dialer{Timeout: handshakeTimeout}
	tcp, err := dialer.DialContext(ctx, "tcp", addr)
	if err != nil {
		return founding.Report{}, err
	}
	socket := netio.NewSocket(tcp)
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	_ = socket.SetDeadline(time.Now().Add(handshakeTimeout))

	g, err := greet(tls.Client(socket, config), socket, &hello{Identity: self, wantsReport: true})
	if g == nil { // otherwise the error only says why the two could not link
		return founding.Report{}, err
	}
	var answer report
	err = g.frames.Read(&answer)
	return answer.Report, err
}

// answerFounder serves a connection that is no link: it asks for a report, or this
// node is a founder. That learns of a cluster only by asking, since a view that came
// by a link could cross its agreement to another.
func (m *Mesh) answerFounder(g *greeted) (served bool, err error) {
	handler, ok := m.handler.(FoundingHandler)
	if !ok || !g.peer.wantsReport && m.identity().Cluster != 0 {
		return false, nil
	}
	own := handler.Report()
	if g.peer.wantsReport {
		return true, frame.Write(g, &report{own})
	}
	if own.Terms.Size > 0 && own.View == nil {
		return true, errFounding
	}
	return false, nil
}

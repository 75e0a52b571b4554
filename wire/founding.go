package wire

import (
	"errors"
	"time"

	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/membership"
	"github.com/ralock/ralock/membership/founding"
)

var errFounding = errors.New("this node takes no links until it has stored a view")

// FoundingHandler is a [Handler] that answers an [Inquiry].
type FoundingHandler interface {
	Report() founding.Report
}

// report is the frame that answers a hello which asks for it.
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

// answerFounder serves a connection that is no link: it asks for reports, or this
// node is a founder. That learns of a cluster only by asking, since a view that came
// by a link could cross its agreement to another.
func (m *Mesh) answerFounder(g *greeted) (served bool, err error) {
	handler, ok := m.handler.(FoundingHandler)
	if !ok || !g.peer.wantsReport && m.identity().Cluster != 0 {
		return false, nil
	}
	if g.peer.wantsReport {
		return true, answerInquiry(g, handler)
	}
	if own := handler.Report(); own.Terms.Size == 0 || own.View != nil {
		return false, nil
	}
	// A caller with a cluster will be found in the next round, which saves a handshake.
	if g.peer.Cluster != 0 {
		select {
		case <-m.hasCluster:
			return false, nil
		case <-time.After(handshakeTimeout / 2):
		case <-m.ctx.Done():
		}
	}
	return true, errFounding
}

// answerInquiry gives a report, and another each time that it is asked again.
func answerInquiry(g *greeted, handler FoundingHandler) error {
	for {
		_ = g.socket.SetDeadline(time.Now().Add(inquiryIdle))
		if err := frame.Write(g, &report{handler.Report()}); err != nil {
			return err
		}
		if g.frames.Read(&again{}) != nil {
			return nil
		}
	}
}

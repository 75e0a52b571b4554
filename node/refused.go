package node

import (
	"github.com/ralock/ralock/membership"
	"github.com/ralock/ralock/wire"
)

var _ wire.RefusalHandler = links{}

func (l links) Refused(peer membership.ID) { l.n.suspect(peer) }

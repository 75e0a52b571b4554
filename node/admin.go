package node

import (
	"fmt"
	"os"
	"slices"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/hint"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/local"
	"github.com/ralock/ralock/internal/netio"
)

// denied is the failure of a call that is for administrators.
type denied string

func (d denied) Error() string { return string(d) }

// act is an administrative act, and who is behind it.
type act struct {
	What string `json:"what"`
	User string `json:"user"`
	Host string `json:"host"`
}

// findAdminGroup looks up Config.AdminGroup.
func (n *Node) findAdminGroup() error {
	group := n.config.AdminGroup
	if group == "" {
		return nil
	}
	gid, found := local.GroupID(group)
	if !found {
		return hint.Add(fmt.Errorf("there is no group %q to take administrators from", group), "create it, or choose another --admin-group")
	}
	n.adminGroup = gid
	return nil
}

func (n *Node) isAdmin(uid int, peer *netio.Socket) bool {
	return uid == 0 || uid == os.Geteuid() || n.config.AdminGroup != "" && slices.Contains(peer.PeerGroups(), n.adminGroup)
}

// deny logs and returns the refusal of an act.
func (n *Node) deny(a act, what string) error {
	n.later(func() {
		n.log.Warn().Str("act", a.What).Str("user", a.User).Str("host", a.Host).Msg("denied an administrative act")
	})
	admins := "root and the agent's user"
	if group := n.config.AdminGroup; group != "" {
		admins = fmt.Sprintf("root, the agent's user and the group %q", group)
	}
	return denied(fmt.Sprintf("only %s may %s, and the user %s may not", admins, what, a.User))
}

// administer carries out an order that changes the cluster.
func (n *Node) administer(r *reply, call *ipc.Call) error {
	s := r.session
	a := act{What: string(call.Method), User: s.User, Host: s.Host}
	lease := client.Seconds(call.Lease).Duration()
	switch call.Method {
	case ipc.CallForceLeave:
		a.What += " " + call.Name
	case ipc.CallReconfigure:
		if lease != 0 {
			a.What += " lease=" + lease.String()
		}
		if call.Algorithm != "" {
			a.What += " algorithm=" + call.Algorithm
		}
	}
	if !s.Admin {
		return n.deny(a, "use "+string(call.Method))
	}
	n.announce(a) // first, since a member that has left can tell nobody

	var err error
	switch call.Method {
	case ipc.CallLeave:
		err = n.leave(client.Seconds(call.Timeout).Duration())
	case ipc.CallForceLeave:
		err = n.forceLeave(call.Name)
	case ipc.CallRecover:
		err = n.recover()
		if err == nil { // it may have found the survivors only meanwhile
			a.What = "recover, done"
			n.announce(a)
		}
	case ipc.CallReconfigure:
		err = n.reconfigure(lease, call.Algorithm)
	case ipc.CallRestart:
		err = n.restart(r)
	}
	if err != nil {
		n.log.Warn().Str("act", a.What).Str("user", a.User).Str("host", a.Host).Err(err).Msg("an administrative act failed")
	}
	return err
}

// announce has an act logged here, and by every agent in reach.
func (n *Node) announce(a act) {
	n.logAct(a)
	for peer := range n.mesh.Links() {
		n.notify(peer, &question{Kind: askLog, Act: a})
	}
}

func (n *Node) logAct(a act) {
	n.log.Warn().Str("act", a.What).Str("user", a.User).Str("host", a.Host).Msg("an administrator gave an order")
}

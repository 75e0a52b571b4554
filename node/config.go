package node

import (
	"time"

	"github.com/rs/zerolog"
)

// Config is how to run a node. Only DataDir is needed, and for a node's first
// start in a cluster that it did not found, Join and KeyFile.
type Config struct {
	// DataDir holds the node's identity, vote, key, holds and history.
	DataDir string
	// Name is the host name by default, and is fixed once the node has joined.
	Name string
	// Bind is a host or host:port, for TCP and UDP. The default is
	// 127.0.0.1:7946, and port 0 picks a free one. A host name that resolves only
	// to loopback, other than localhost, stands for the address that leads to peers.
	Bind string
	// Advertise is what peers dial. The default is Bind or, if that is 0.0.0.0 or
	// [::], this host's address on the route to its peers.
	Advertise string
	// Join lists members to contact, each a host or host:port. This
	// node's own address may be among them.
	Join []string
	// BootstrapExpect, if not 0, lets this many nodes found a cluster without [Init].
	// They do so once Join leads to exactly that many, all answer, and none has a
	// cluster. No more than that may have the setting until then, and ever after
	// Join must lead to a member. A node that has a cluster ignores it.
	BootstrapExpect int
	// Lease and Algorithm are those of such a cluster, as in [Founding]. All its
	// founders must have the same.
	Lease     time.Duration
	Algorithm string
	// KeyFile is the path of the cluster key, which is copied into DataDir once it
	// has worked.
	KeyFile string
	// Socket is a Unix socket to serve other programs on. The default is none.
	Socket string
	// SocketGroup may use the socket, besides the node's own user.
	SocketGroup string
	// AdminGroup may change the cluster through the socket, and break other
	// users' locks, besides root and the node's own user.
	AdminGroup string
	// DrainTimeout is how long Close waits for holders before it revokes them.
	// The default is not to wait, unlike the agent's 60 s.
	DrainTimeout time.Duration
	// BusyPoll lets the node poll rather than sleep while it grants over 1,000
	// locks a second, which is faster but fills a core. It takes effect only on
	// Linux, and with GOMAXPROCS=1.
	BusyPoll bool
	// Logger gets the node's log. The zero value is silent.
	Logger zerolog.Logger
	// Observer, if set, is told of events for metrics.
	Observer Observer
	// Restarter is set by "ralock agent". Without one, the node refuses to restart.
	Restarter Restarter
}

// Observer is called under the node's mutex, so it must be quick and must not
// call the node.
type Observer interface {
	// Granted is called for each grant, with the time since the request.
	Granted(waited time.Duration)
	// Released is called when a holder's work is over, with the time since the grant.
	Released(held time.Duration)
	// Lost is called for each lock that is taken from its holder.
	Lost()
	// ViewInstalled is called for each new view.
	ViewInstalled()
}

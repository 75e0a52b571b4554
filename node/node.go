// Package node is a member of a ralock cluster, as "ralock agent" runs it. A Go
// program can [Start] one of its own, and take locks from it with the same methods
// as a [client.Client].
//
// Found the cluster once, with [Init] or [Config.BootstrapExpect]. Always call [Node.Close]:
// a member that just exits looks like a crash, which holds back its names for a lease.
package node

import (
	"context"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/awake"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/logqueue"
	"github.com/ralock/ralock/internal/remote"
	"github.com/ralock/ralock/internal/socket"
)

// A node is three goroutines that share one state machine, under one mutex:
//
//   - the requester (requester.go) asks for locks and releases them for the
//     clients on the socket, and lets time pass;
//   - the REQUEST handler (handlers.go) takes what peers ask;
//   - the REPLY handler (handlers.go) takes what they answer.
//
// All three change it through apply (apply.go). An embedding program's goroutines are
// their own requesters. Nothing waits for a socket, the disk or the log under the
// mutex: the goroutines that read and write those are at the edges. Start starts
// them all, and stopping waits for them.

// Node is a member of a cluster. It has the methods of a client, which take
// locks by function calls rather than through a socket.
type Node struct {
	*client.Client
	member

	config Config
	log    zerolog.Logger
	logs   *logqueue.Queue

	history *runHistory

	// The three goroutines' inboxes.
	commands          chan command
	requests, replies inbox

	// The socket, and the way in for clients on other hosts.
	door       *remote.Door
	listener   *socket.Listener
	awake      *awake.Keeper
	clientWork sync.WaitGroup

	ctx    context.Context // ends when the node stops working
	cancel context.CancelFunc
	tasks  sync.WaitGroup

	// mu guards the state machine, and all below it.
	mu       sync.Mutex
	site     *core.Site
	incoming core.Message // so that handling one allocates nothing
	outputState
	questionState
	sessions map[*session]struct{} // on the socket and on other hosts
}

// newNode returns a node that has opened nothing yet.
func newNode(config Config) *Node {
	n := &Node{
		config: config, log: config.Logger, logs: logqueue.Start(config.Logger),
		commands: make(chan command, commandsQueued), requests: newInbox(), replies: newInbox(),
		outputState: outputState{timer: time.NewTimer(0)}, questionState: newQuestionState(),
		sessions: map[*session]struct{}{}, history: newRunHistory(),
	}
	n.viewOutdated = make(chan struct{})
	n.ctx, n.cancel = context.WithCancel(context.Background())
	return n
}

// startLoops starts the goroutines that drive the state machine.
func (n *Node) startLoops() (err error) {
	n.tasks.Go(n.requester)
	n.tasks.Go(n.requestHandler)
	n.tasks.Go(n.replyHandler)
	if n.config.BusyPoll {
		if n.awake, err = awake.New(); err != nil {
			return err
		}
		n.tasks.Go(func() { n.awake.Run(n.ctx) })
	}
	return nil
}

// openSocket listens for clients, if the node is to have any but its own.
func (n *Node) openSocket() (err error) {
	if err := n.findAdminGroup(); err != nil {
		return err
	}
	if n.config.Socket != "" {
		n.listener, err = socket.Listen(n.config.Socket, n.config.SocketGroup)
	}
	return err
}

// serveClients connects the node's own client, and accepts the others.
func (n *Node) serveClients() error {
	n.Client = n.embed()
	n.tasks.Go(func() { n.door.Run(n.ctx) })
	if n.listener != nil {
		n.tasks.Go(n.acceptClients)
	}
	return nil
}

// closeSessions disconnects all clients, once the node has stopped.
func (n *Node) closeSessions() {
	n.mu.Lock()
	for s := range n.sessions {
		s.hangUp()
	}
	n.sessions = nil
	n.mu.Unlock()
	if n.Client != nil {
		_ = n.Client.Close()
	}
	n.clientWork.Wait()
	n.logs.Close()
}

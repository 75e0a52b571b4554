// Package node is a ralock agent. A Go program can [Start] one of its own, and
// take locks from it with the same methods as a [client.Client].
package node

import (
	"context"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/awake"
	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/lock"
	"github.com/ralock/ralock/internal/netio"
	"github.com/ralock/ralock/internal/socket"
	"github.com/ralock/ralock/wire"
)

// Node is a member of a cluster.
//
// Three goroutines drive its state machine, under one mutex (see loop.go and
// handler.go). The requester takes the local clients' commands and the timer; the
// REQUEST handler takes what peers ask; the REPLY handler takes what they answer.
// An embedding program's goroutines are their own requesters. Nothing waits for a
// socket, the disk or the log while it holds the mutex: the goroutines that do
// are at the edges. Start starts them all, and stopping waits for them.
type Node struct {
	*client.Client

	member

	config   Config
	log      zerolog.Logger
	listener *socket.Listener
	awake    *awake.Keeper

	commands          chan command
	requests, replies *handler
	logs              chan func()
	surveySlots       chan struct{}

	ctx        context.Context // ends when the node stops working
	cancel     context.CancelFunc
	tasks      sync.WaitGroup
	clientWork sync.WaitGroup

	mu         sync.Mutex
	site       *core.Site
	timer      *time.Timer
	timerAt    clock.Time
	outgoing   wire.Frame
	due        []*netio.Outbox // given frames in this step
	tightLoop  bool            // this step ended a brief hold
	sessions   map[*session]struct{}
	spare      *ticket
	surveys    map[uint64]*survey
	lastSurvey uint64
	sent       [lock.Kinds]uint64
	heartbeats uint64
}

// newNode returns a node that has opened nothing yet.
func newNode(config Config) *Node {
	n := &Node{
		config: config, log: config.Logger,
		commands: make(chan command, inboxSize), logs: make(chan func(), 4096), surveySlots: make(chan struct{}, 4),
		sessions: map[*session]struct{}{}, surveys: map[uint64]*survey{}, timer: time.NewTimer(0),
	}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	return n
}

// openSocket listens for clients, if the node is to have any but its own.
func (n *Node) openSocket() (err error) {
	if n.config.Socket != "" {
		n.listener, err = socket.Listen(n.config.Socket, n.config.SocketGroup)
	}
	return err
}

// startLoops starts the goroutines that drive the state machine.
func (n *Node) startLoops() (err error) {
	if n.config.BusyPoll {
		if n.awake, err = awake.New(); err != nil {
			return err
		}
		n.tasks.Go(func() { n.awake.Run(n.ctx) })
	}
	n.requests, n.replies = n.startHandler(isRequest), n.startHandler(isReply)
	n.tasks.Go(n.writeLogs)
	n.tasks.Go(n.requester)
	return nil
}

// serveClients connects the node's own client, and accepts those on the socket.
func (n *Node) serveClients() (err error) {
	if n.Client, err = client.Attach(n.attach); err != nil {
		return err
	}
	if n.listener != nil {
		n.tasks.Go(n.acceptClients)
	}
	return nil
}

// Package node is a ralock agent. A Go program can [Start] one of its own, and
// take locks from it with the same methods as a [client.Client].
package node

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/awake"
	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/lock"
	"github.com/ralock/ralock/internal/store"
	"github.com/ralock/ralock/membership"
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

	config   Config
	log      zerolog.Logger
	name     string
	started  clock.Time
	dir      *store.Dir
	port     *membership.Port
	gossip   *membership.Gossip
	mesh     *wire.Mesh
	listener net.Listener
	awake    *awake.Keeper

	commands          chan command
	requests, replies *handler
	saves             chan struct{}
	logs              chan func()
	surveySlots       chan struct{}
	ordering          sync.Mutex // one operator's order at a time

	ctx        context.Context // ends when the node stops working
	cancel     context.CancelFunc
	tasks      sync.WaitGroup
	clientWork sync.WaitGroup
	stopWork   func()
	stopOnce   sync.Once
	done       chan struct{}

	mu           sync.Mutex
	site         *core.Site
	timer        *time.Timer
	timerAt      clock.Time
	view         *membership.View // as last followed
	run          membership.Run
	problem      string // as last logged
	healthLogged bool
	outgoing     wire.Frame
	due          []*frame.Outbox // given frames in this step
	tightLoop    bool            // this step ended a brief hold
	sessions     map[*session]struct{}
	spare        *ticket
	surveys      map[uint64]*survey
	lastSurvey   uint64
	sent         [lock.Kinds]uint64
	heartbeats   uint64
	joinErr      error // from the last try at the sponsors
	diskErr      error
	left         bool
	err          error
}

// Start opens the data directory, listens, and returns. The node joins its
// cluster in the background; locks wait for that, as does [Node.WaitReady].
func Start(config Config) (_ *Node, err error) {
	n := &Node{
		config: config, log: config.Logger, started: clock.Now(),
		commands: make(chan command, inboxSize),
		saves:    make(chan struct{}, 1), logs: make(chan func(), 4096), surveySlots: make(chan struct{}, 4),
		done: make(chan struct{}), sessions: map[*session]struct{}{}, surveys: map[uint64]*survey{},
		timer: time.NewTimer(0),
	}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.stopWork = sync.OnceFunc(n.teardown)
	if n.dir, err = store.Open(config.DataDir); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			n.stop(err)
		}
	}()
	state, keys, err := config.load(n.dir)
	if err != nil {
		return nil, err
	}
	n.name = state.Name
	if config.BusyPoll {
		if n.awake, err = awake.New(); err != nil {
			return nil, err
		}
		n.tasks.Go(func() { n.awake.Run(n.ctx) })
	}
	n.requests, n.replies = n.startHandler(isRequest), n.startHandler(isReply)
	if err := n.listen(state, keys); err != nil {
		return nil, err
	}
	n.log.Info().Str("name", n.name).Str("address", n.Addr()).Str("socket", config.Socket).Str("data_dir", config.DataDir).Msg("listening")
	n.tasks.Go(n.writeLogs)
	n.tasks.Go(n.requester)

	// A founder could grant by itself as soon as it can store a vote, so it
	// first looks for a cluster that was founded by mistake beside its own.
	sponsors := &sponsors{node: n}
	if state.View != nil && len(state.View.Members) == 1 {
		if err := sponsors.contact(); err != nil {
			return nil, err
		}
	}
	if n.Client, err = client.Attach(n.attach); err != nil {
		return nil, err
	}
	n.tasks.Go(func() { n.saveChanges(keys) })
	n.tasks.Go(func() { n.keepInTouch(sponsors) })
	if n.listener != nil {
		n.tasks.Go(n.acceptClients)
	}
	return n, nil
}

// listen opens the node's socket and port, and counts this start.
func (n *Node) listen(state membership.State, keys wire.Keyring) error {
	bind, advertise, err := n.config.addresses(n.ctx)
	if err != nil {
		return err
	}
	if n.port, err = membership.Listen(bind, advertise, n.log); err != nil {
		return err
	}
	if n.config.Socket != "" {
		if n.listener, err = listenUnix(n.config.Socket, n.config.SocketGroup); err != nil {
			return err
		}
	}
	state.Starts++
	if err := n.dir.Save(state); err != nil {
		return err
	}

	members := membership.New(state, n.Addr(), rand.Uint32(), clock.Now())
	self := wire.Identity{ID: state.ID, Process: members.Run(), Addr: n.Addr()}
	n.site, n.run = core.New(members, lock.MaxCounter, now()), members.Run()
	if n.mesh, err = wire.NewMesh(self, keys, links{n}, n.log); err != nil {
		return err
	}
	if n.gossip, err = membership.StartGossip(n.port, self.ID, self.Process, keys.GossipKeys(), n.log); err != nil {
		return err
	}
	n.step(func(core.Now) {})
	n.port.Serve(n.mesh.Accept)
	return nil
}

// Addr returns the address that peers dial.
func (n *Node) Addr() string { return n.port.Advertised.String() }

// Done returns a channel that is closed once the node has stopped: it was
// closed, it left its cluster, or it met an error.
func (n *Node) Done() <-chan struct{} { return n.done }

// Err returns the error that stopped the node, if any.
func (n *Node) Err() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.err
}

// WaitReady returns once the node can grant locks.
func (n *Node) WaitReady(ctx context.Context) error {
	var problem string
	err := n.await(ctx, func() bool {
		problem = n.problemLocked()
		return problem == ""
	})
	if err != nil && n.ctx.Err() == nil {
		return fmt.Errorf("%w: %s (%w)", client.ErrUnavailable, problem, err)
	}
	return err
}

// await polls a condition under the mutex. It is for an operator's orders, not for locks.
func (n *Node) await(ctx context.Context, met func() bool) error {
	for pause := time.Millisecond; ; pause = min(pause+pause/4, 100*time.Millisecond) {
		n.mu.Lock()
		ok := n.ctx.Err() == nil && met()
		n.mu.Unlock()
		if ok {
			return nil
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		case <-n.ctx.Done():
			return cmp.Or(n.Err(), client.ErrClosed)
		}
	}
}

func (n *Node) problemLocked() string {
	problem, _ := n.site.Problem(clock.Now())
	return problem
}

func (n *Node) quorateLocked() bool {
	return n.view != nil && n.site.Members.Reached(clock.Now()).Len() >= n.view.Majority()
}

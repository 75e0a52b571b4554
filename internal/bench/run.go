package bench

import (
	"context"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"
)

// Client is one user of a lock service. It holds one lock at a time.
type Client interface {
	Lock(ctx context.Context, name string) error
	Unlock() error
}

// Plan is one run of a workload. Clients warm up until Start.
type Plan struct {
	Workload
	Prefix   string // of every lock name
	Start    time.Time
	Duration time.Duration
}

// Plan returns a run of w that warms up from now, for a tenth of its duration.
func (w Workload) Plan(prefix string, duration time.Duration) Plan {
	return Plan{Workload: w, Prefix: prefix, Start: time.Now().Add(duration / 10), Duration: duration}
}

// Patience is how long a run may overstay, which is several failovers.
const Patience = 30 * time.Second

// Measure runs p in this process, on the first p.Clients of clients.
func Measure(ctx context.Context, p Plan, clients []Client) (Result, error) {
	ctx, cancel := context.WithDeadline(ctx, p.Start.Add(p.Duration+Patience))
	defer cancel()
	board := new(Board)
	err := Run(ctx, p, board, clients, 0, 1)
	return board.Result(p), err
}

// Run plays one process's part of p: clients[i] is the plan's client number
// first+i*stride, if it has that many. The first error ends the part.
func Run(ctx context.Context, p Plan, board *Board, clients []Client, first, stride int) error {
	// Only the wall clock crosses between processes. Pinned to the monotonic
	// clock here, it gives them all one time line that is cheap to read.
	now := time.Now()
	p.Start = now.Add(p.Start.Sub(now))

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var (
		running sync.WaitGroup
		once    sync.Once
		failure error
	)
	pick := p.picker()
	for id := first; id < p.Clients; id += stride {
		running.Go(func() {
			if err := p.play(ctx, board, clients[id/stride], id, pick); err != nil {
				once.Do(func() { failure = err; cancel() })
			}
		})
	}
	running.Wait()
	return failure
}

// picker chooses the name and the room for a client's nth entry.
type picker func(client int, n uint64) (name string, room int)

func (p Plan) picker() picker {
	if p.Names == 0 {
		prefix := p.Prefix + strconv.FormatInt(p.Start.UnixMicro(), 36) + "-"
		return func(client int, n uint64) (string, int) {
			return prefix + strconv.FormatUint(n*MaxClients+uint64(client), 36), client
		}
	}
	names := make([]string, p.Names)
	for i := range names {
		names[i] = p.Prefix + strconv.Itoa(i)
	}
	return func(int, uint64) (string, int) {
		i := rand.IntN(len(names))
		return names[i], i
	}
}

func (p Plan) play(ctx context.Context, board *Board, c Client, id int, pick picker) error {
	t, me := &board.tallies[id], int32(id+1)
	for {
		name, i := pick(id, t.entries)
		asked := time.Since(p.Start)
		if err := c.Lock(ctx, name); err != nil {
			return err
		}
		room := &board.rooms[i]
		if int(room.inside.Add(1)) > p.Limit {
			t.overlaps++
		}
		entered := time.Since(p.Start)
		t.entries++
		if entered >= 0 {
			t.waits.add(entered - asked) // past the end too, or a starved client would not show
		}
		if entered >= 0 && entered < p.Duration {
			t.timed++
			if last := room.last.Load(); last != 0 && last != me {
				t.gaps.add(entered - time.Duration(room.leftTime.Load()))
			}
		}
		left := entered
		for left < entered+p.Hold { // a sleep this short would take a millisecond
			left = time.Since(p.Start)
		}
		room.last.Store(me)
		room.leftTime.Store(int64(left))
		room.inside.Add(-1)
		if err := c.Unlock(); err != nil || left >= p.Duration {
			return err
		}
	}
}

package main

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"os/exec"
	"strconv"
	"time"

	"github.com/rs/zerolog"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/bench"
	"github.com/ralock/ralock/internal/testcluster/launch"
	"github.com/ralock/ralock/internal/testcluster/poll"
	"github.com/ralock/ralock/node"
)

// stand is three members: an agent that is asked, an embedded node that is asked too,
// and an agent whose client holds whatever a feature is timed among.
type stand struct {
	*cluster
	socket, embedded, others *client.Client
}

// feature is one thing to time, among so many others. What it sets up stays.
type feature struct {
	title string // has the size in place of %s
	size  int
	setUp func(s *stand, size int) (ways, error)
}

// ways does a feature's work once, by the command or through a client.
type ways struct {
	command func() error
	call    func(*client.Client) error
	// again has the third member do the work before each way, which takes any kept permission.
	again bool
}

var allFeatures = []feature{
	{"Join %s shared holders", 100, amongHolders(func(int) (client.Request, []string) { return client.Request{Shared: true}, []string{"--shared"} })},
	{"Take the last of %s places", 100, amongHolders(func(size int) (client.Request, []string) {
		return client.Request{Limit: size}, []string{"--limit", strconv.Itoa(size)}
	})},
	{"Take %s names at once", 6, (*stand).severalNames},
	{"`history` of %s runs", 1000, (*stand).history},
	{"Try one of %s held names", 10_000, (*stand).try},
	{"`locks`, of %s", 10_000, (*stand).list},
	{"Begin to watch %s", 1000, (*stand).watch},
	{"Acquire and release, among %s holds", 1000, (*stand).durable},
}

// features times each feature through each interface, at two sizes.
func features(l *lab, r *report) error {
	var sizes [2]table
	var memory [2]uint64
	for i, factor := range []int{1, 10} {
		err := l.aside(func(l *lab) (err error) {
			sizes[i], memory[i], err = timeFeatures(l, factor)
			return err
		})
		if err != nil {
			return err
		}
	}
	t := table{{"Median", "Command", "Go client", "Embedded"}}
	for i := range sizes[0] {
		t = append(t, sizes[0][i], sizes[1][i])
	}
	r.add("features", fmt.Sprintf("%s\n\nThe agent that held all of the smaller sizes at once took %s, and %s for the larger.",
		t, mebibytes(memory[0]), mebibytes(memory[1])))
	return nil
}

func timeFeatures(l *lab, factor int) (t table, memory uint64, err error) {
	s, err := newStand(l)
	if err != nil {
		return nil, 0, err
	}
	for _, f := range allFeatures {
		row := []string{fmt.Sprintf(f.title, bench.Count(factor*f.size))}
		log.Print("  ", row[0])
		w, err := f.setUp(s, factor*f.size)
		if err != nil {
			return nil, 0, fmt.Errorf("setting up to %s: %w", row[0], err)
		}
		var times [3][]time.Duration
		for began := time.Now(); len(times[0]) < l.rounds || time.Since(began) < l.duration/4; {
			for i, way := range []func() error{w.command, func() error { return w.call(s.socket) }, func() error { return w.call(s.embedded) }} {
				if w.again {
					if err := w.call(s.others); err != nil {
						return nil, 0, fmt.Errorf("%s: %w", row[0], err)
					}
				}
				began := time.Now()
				if err := way(); err != nil {
					return nil, 0, fmt.Errorf("%s: %w", row[0], err)
				}
				times[i] = append(times[i], time.Since(began))
			}
		}
		for _, way := range times {
			row = append(row, bench.Time(bench.Median(way)))
		}
		t.add(row...)
	}
	_, memory, err = s.agents[1].usage()
	return t, memory, err
}

func newStand(l *lab) (*stand, error) {
	c, err := newCluster(l, "ra", 2, 0)
	if err != nil {
		return nil, err
	}
	connections, hangUp, err := c.dial(2)
	l.atEnd = append(l.atEnd, hangUp)
	if err != nil {
		return nil, err
	}
	n, err := node.Start(node.Config{
		Name: "embedded", DataDir: l.Path("embedded"), KeyFile: launch.KeyFile(c.agents[0].DataDir),
		Bind: launch.FreeAddress(), Join: []string{c.agents[0].Bind}, Logger: zerolog.Nop(),
	})
	if err != nil {
		return nil, err
	}
	l.atEnd = append(l.atEnd, func() { _ = n.Close() })
	return &stand{c, connections[0], n.Client, connections[1]}, poll.Until(l.ctx, func(ctx context.Context) error {
		status, err := n.Status(ctx)
		return cmp.Or(err, launch.CheckSettled(hosts, status))
	})
}

// randomName is as long as people's names are, and comes in no order.
func randomName(kind string) string { return kind + "/" + rand.Text() }

// many calls f so many times, with enough at once to keep a cluster busy.
func many(count int, f func() error) error {
	const atOnce = 128
	return inParallel(atOnce, func(first int) (err error) {
		for i := first; i < count && err == nil; i += atOnce {
			err = f()
		}
		return err
	})
}

func (s *stand) ralock(args ...string) func() error {
	return func() error {
		_, err := timeCommand(s.agents[0].Command(args...))
		return err
	}
}

// take returns the ways to take a lock and release it.
func (s *stand) take(r client.Request, flags []string) ways {
	return ways{command: s.ralock(append(append([]string{"run"}, flags...), r.Name, "true")...), call: func(c *client.Client) error {
		held, err := c.Acquire(s.ctx, r)
		if err != nil {
			return err
		}
		return cmp.Or(held.Unlock(), c.Sync(s.ctx))
	}, again: true}
}

func amongHolders(kind func(size int) (client.Request, []string)) func(*stand, int) (ways, error) {
	return func(s *stand, size int) (ways, error) {
		r, flags := kind(size)
		r.Name = randomName("many")
		return s.take(r, flags), many(size-1, func() error {
			_, err := s.others.Acquire(s.ctx, r)
			return err
		})
	}
}

func (s *stand) severalNames(size int) (ways, error) {
	r := client.Request{Name: randomName("set")}
	var flags []string
	for range size - 1 {
		name := randomName("set")
		r.Also, flags = append(r.Also, name), append(flags, "--also", name)
	}
	return s.take(r, flags), nil
}

func (s *stand) history(size int) (ways, error) {
	w := ways{command: s.ralock("history", "--prefix", "job/"), call: func(c *client.Client) error {
		runs, err := c.History(s.ctx, client.Filter{Prefix: "job/"})
		return cmp.Or(err, checkCount(len(runs), size, size*9/10)) // a full history has dropped a few names
	}}
	err := many(size, func() error {
		return s.take(client.Request{Name: randomName("job"), Program: "backup"}, nil).call(s.others)
	})
	if err != nil {
		return w, err
	}
	return w, poll.Until(s.ctx, func(context.Context) error { return cmp.Or(w.call(s.socket), w.call(s.embedded)) })
}

func checkCount(got, most, least int) error {
	if got < least || got > most {
		return fmt.Errorf("got %d of %d", got, most)
	}
	return nil
}

// heldPrefix starts the names that try sets up, and that list goes on with.
const heldPrefix = "held/nightly-backup/host-"

func (s *stand) holdNames(prefix string, count int) error {
	return many(count, func() error {
		_, err := s.others.Lock(s.ctx, prefix+rand.Text())
		return err
	})
}

func (s *stand) try(size int) (ways, error) {
	const name = heldPrefix + "one"
	w := ways{command: s.ralock("run", "--nonblock", "--conflict-exit-code", "0", name, "false"), call: func(c *client.Client) error {
		if _, err := c.TryLock(s.ctx, name); !errors.Is(err, client.ErrBusy) {
			return fmt.Errorf("a try for a held lock returned %v", err)
		}
		return nil
	}}
	_, err := s.others.Lock(s.ctx, name)
	return w, cmp.Or(err, s.holdNames(heldPrefix, size-1))
}

func (s *stand) list(size int) (ways, error) {
	// An agent keeps the order of a listing for the next of the same filter, so each has another.
	listings := 0
	nextPrefix := func() string {
		listings++
		return heldPrefix[:1+listings%len(heldPrefix)]
	}
	command := func() error { return s.ralock("locks", "--prefix", nextPrefix())() }
	return ways{command: command, call: func(c *client.Client) error {
		count := 0
		for _, err := range c.List(s.ctx, client.Filter{Prefix: nextPrefix()}) {
			if err != nil {
				return err
			}
			count++
		}
		return checkCount(count, size, size)
	}}, nil
}

func (s *stand) watch(size int) (ways, error) {
	const watched = "watched/"
	command := func() error {
		return firstLine(s.agents[0].Command("locks", "--watch", "--json", "--prefix", watched))
	}
	return ways{command: command, call: func(c *client.Client) error {
		for listing, err := range c.Watch(s.ctx, client.Filter{Prefix: watched}) {
			if err != nil || len(listing.Silent) == 0 {
				return cmp.Or(err, checkCount(len(listing.Locks), size, size))
			}
		}
		return errors.New("the watch ended")
	}}, s.holdNames(watched, size)
}

// firstLine runs cmd until it has printed a line.
func firstLine(cmd *exec.Cmd) error {
	out, err := cmd.StdoutPipe()
	if err := cmp.Or(err, cmd.Start()); err != nil {
		return err
	}
	_, err = bufio.NewReaderSize(out, 64<<10).ReadBytes('\n')
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
	return err
}

func (s *stand) durable(size int) (ways, error) {
	command := func() error {
		name := randomName("hold")
		return cmp.Or(s.ralock("acquire", "--owner", "bench", name)(), s.ralock("release", "--owner", "bench", name)())
	}
	call := func(c *client.Client) error {
		hold, err := c.Hold(s.ctx, client.HoldRequest{Name: randomName("hold")})
		return cmp.Or(err, c.Release(s.ctx, hold.Name, hold.Owner))
	}
	return ways{command: command, call: call}, many(size, func() error {
		_, err := s.others.Hold(s.ctx, client.HoldRequest{Name: randomName("hold")})
		return err
	})
}

package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	psutil "github.com/shirou/gopsutil/v4/process"

	"github.com/ralock/ralock/internal/bench"
	"github.com/ralock/ralock/internal/testcluster/launch"
)

// prefix starts every lock name. It suits ZooKeeper, to which a slash means something.
const prefix = "bench-"

// crew is a running system and its workers. Every system gets the same: three
// processes that play the clients, and share a board.
type crew struct {
	*system
	*deployment
	profiles  string
	board     *bench.Board
	workers   []*worker
	processes []*psutil.Process // of servers and workers
}

type worker struct {
	*launch.Process
	orders  *json.Encoder
	pipe    *os.File
	replies *json.Decoder
}

func hire(l *lab, s *system) (c *crew, err error) {
	c = &crew{system: s, profiles: l.profiles}
	if c.deployment, err = s.start(l); err != nil {
		return nil, err
	}
	spec := workerSpec{System: s.title, Site: site{Addresses: c.addresses, Dir: c.dir, KeyFile: c.keyFile}, Board: filepath.Join(l.memory, s.key+".board")}
	if c.board, err = mapBoard(spec.Board); err != nil {
		return nil, err
	}
	for spec.Site.Host = range hosts {
		w, err := startWorker(l, spec)
		if err != nil {
			return nil, err
		}
		c.workers = append(c.workers, w)
	}
	err = inParallel(hosts, func(i int) error {
		_, err := c.workers[i].receive(time.Now().Add(bench.Patience))
		return err
	})
	for _, server := range c.servers {
		c.processes = append(c.processes, family(server.Pid())...)
	}
	for _, w := range c.workers {
		c.processes = append(c.processes, family(w.Pid())...)
	}
	return c, err
}

func startWorker(l *lab, spec workerSpec) (*worker, error) {
	self, err1 := os.Executable()
	text, err2 := json.Marshal(spec)
	cmd := l.command(self)
	orders, err3 := cmd.StdinPipe()
	replies, theirs, err4 := os.Pipe()
	if err := cmp.Or(err1, err2, err3, err4); err != nil {
		return nil, err
	}
	defer theirs.Close()
	cmd.Env, cmd.Stdout = append(cmd.Env, workerVariable+"="+string(text)), theirs
	p, err := l.Start(cmd)
	return &worker{Process: p, orders: json.NewEncoder(orders), pipe: replies, replies: json.NewDecoder(replies)}, err
}

func (w *worker) receive(deadline time.Time) (r reply, err error) {
	if err := cmp.Or(w.pipe.SetReadDeadline(deadline), w.replies.Decode(&r)); err != nil {
		return r, w.Explain(fmt.Errorf("a worker did not answer: %w", err))
	}
	return r, nil
}

// run plays one plan.
func (c *crew) run(plan bench.Plan) (r bench.Result, err error) {
	before := cpuOf(c.processes)
	err = inParallel(hosts, func(i int) (err error) {
		o := order{Plan: plan}
		if c.profiles != "" {
			o.Profile = filepath.Join(c.profiles, fmt.Sprintf("%s-%s-%d.prof", c.key, plan.Name, i))
		}
		_ = c.workers[i].orders.Encode(o) // receive explains a dead worker
		_, err = c.workers[i].receive(plan.Start.Add(plan.Duration + bench.Patience))
		return err
	})
	if err != nil {
		return r, fmt.Errorf("%s, %s: %w", c.title, plan.Name, err)
	}
	r = c.board.Result(plan)
	r.CPU = (cpuOf(c.processes)-before)/time.Duration(max(1, r.Entries)) - plan.Hold
	*c.board = bench.Board{}
	if c.ours {
		err = checkExclusion(c.title, plan.Workload, r)
	}
	return r, err
}

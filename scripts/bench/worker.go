package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"runtime/pprof"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ralock/ralock/internal/bench"
)

// A worker is this program again, playing the clients of one host. It connects
// and says so, then answers each order on its stdin with a line on its stdout.

// workerVariable holds a workerSpec in JSON, and makes the program a worker.
const workerVariable = "BENCH_WORKER"

type workerSpec struct {
	System string // its title
	Site   site
	Board  string // a file
}

type order struct {
	Plan    bench.Plan
	Probe   *probe // if set, in place of the plan
	Profile string // a file for a CPU profile, if any
}

type reply struct {
	Stall time.Duration // of a probe
}

func serveAsWorker(text string) error {
	var spec workerSpec
	if err := json.Unmarshal([]byte(text), &spec); err != nil {
		return err
	}
	board, err := mapBoard(spec.Board)
	if err != nil {
		return err
	}
	all := slices.Concat(systems, stallSystems, []*system{ledger, syncingEtcd})
	s := all[slices.IndexFunc(all, func(s *system) bool { return s.title == spec.System })]
	clients, err := s.connect(context.Background(), spec.Site, bench.MaxClients/hosts)
	orders, replies := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for r := (reply{}); err == nil; {
		var o order
		if err := cmp.Or(replies.Encode(r), orders.Decode(&o)); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		r, err = obey(o, board, clients, spec.Site.Host)
	}
	return err
}

func obey(o order, board *bench.Board, clients []bench.Client, host int) (reply, error) {
	if o.Probe != nil {
		return reply{Stall: o.Probe.run(clients[0])}, nil
	}
	if o.Profile != "" {
		file, err := os.Create(o.Profile)
		if err != nil {
			return reply{}, err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return reply{}, err
		}
		defer pprof.StopCPUProfile()
	}
	return reply{}, bench.Run(context.Background(), o.Plan, board, clients, host, hosts)
}

// mapBoard returns the board that lives in a file, and so in every process that maps it.
func mapBoard(path string) (*bench.Board, error) {
	const size = unsafe.Sizeof(bench.Board{})
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := file.Truncate(int64(size)); err != nil {
		return nil, err
	}
	memory, err := unix.MmapPtr(int(file.Fd()), 0, nil, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return (*bench.Board)(memory), err
}

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/testcluster/launch"
)

// A throng is this program again, playing many remote clients, so that they can be
// killed together. It answers each order on its stdin with a line on its stdout.

// throngVariable holds a throngSpec in JSON, and makes the program a throng.
const throngVariable = "BENCH_THRONG"

// holdersIn returns how many of so many clients hold a lock.
func holdersIn(clients int) int { return clients / 5 }

type throngSpec struct {
	Name    string // starts the names of its locks
	Servers []string
	KeyFile string
	Clients int
}

type throngOrder string

const (
	countLost throngOrder = "count"
	askAll    throngOrder = "ask"  // every client that holds nothing asks a question, all at once
	lockOne   throngOrder = "lock" // one client takes a new lock, and releases it
)

type throngReply struct{ Lost, Failed int }

func serveAsThrong(text string) error {
	var spec throngSpec
	if err := json.Unmarshal([]byte(text), &spec); err != nil {
		return err
	}
	clients, held, err := spec.gather()
	if err != nil {
		return err
	}
	orders, replies := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var order throngOrder
		if err := orders.Decode(&order); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		r := throngReply{Failed: spec.obey(order, clients[len(held):])}
		for _, lock := range held {
			if lock.Err() != nil {
				r.Lost++
			}
		}
		if err := replies.Encode(r); err != nil {
			return err
		}
	}
}

// gather connects the clients, and returns the contexts of the locks that the first of them hold.
func (s throngSpec) gather() (clients []*client.Client, held []context.Context, err error) {
	const dialers = 16
	ctx := context.Background()
	clients, held = make([]*client.Client, s.Clients), make([]context.Context, holdersIn(s.Clients))
	return clients, held, inParallel(dialers, func(first int) (err error) {
		for i := first; i < len(clients); i += dialers {
			clients[i], err = client.DialServers(ctx, s.Servers, s.KeyFile)
			if err != nil {
				return err
			}
			if i < len(held) {
				lock, err := clients[i].Lock(ctx, fmt.Sprint(s.Name, "/", i))
				if err != nil {
					return err
				}
				held[i] = lock.Context()
			}
		}
		return nil
	})
}

// obey returns how many clients failed.
func (s throngSpec) obey(order throngOrder, idle []*client.Client) (failed int) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	errs := make([]error, len(idle))
	switch order {
	case askAll:
		_ = inParallel(len(idle), func(i int) error {
			_, errs[i] = idle[i].Members(ctx)
			return nil
		})
	case lockOne:
		lock, err := idle[0].Lock(ctx, s.Name+"/new")
		if err == nil {
			err = lock.Unlock()
		}
		errs[0] = err
	}
	for _, err := range errs {
		if err != nil {
			failed++
		}
	}
	if failed > 0 {
		fmt.Fprintln(os.Stderr, cmp.Or(errs...))
	}
	return failed
}

// throng is the other end of such a program.
type throng struct {
	*launch.Process
	orders  *json.Encoder
	replies *json.Decoder
}

func (l *lab) startThrong(spec throngSpec) (*throng, error) {
	self, err1 := os.Executable()
	text, err2 := json.Marshal(spec)
	cmd := l.command(self)
	cmd.Env = append(cmd.Env, throngVariable+"="+string(text))
	orders, err3 := cmd.StdinPipe()
	replies, err4 := cmd.StdoutPipe()
	if err := cmp.Or(err1, err2, err3, err4); err != nil {
		return nil, err
	}
	process, err := l.Start(cmd)
	return &throng{process, json.NewEncoder(orders), json.NewDecoder(replies)}, err
}

func (t *throng) order(order throngOrder) (r throngReply, err error) {
	if err := cmp.Or(t.orders.Encode(order), t.replies.Decode(&r)); err != nil {
		return r, t.Explain(err)
	}
	return r, nil
}

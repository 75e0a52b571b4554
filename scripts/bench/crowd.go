package main

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"os"
	"syscall"
	"time"

	"github.com/ralock/ralock/internal/bench"
	"github.com/ralock/ralock/internal/testcluster/launch"
	"github.com/ralock/ralock/node"
)

const (
	maxCrowdMemory = 500 << 20
	// crowdWatch is over two leases, by when any lock that is to be lost has been.
	crowdWatch = 12 * time.Second
)

// crowded is a cluster with its remote clients: a tenth of them in the first throng.
type crowded struct {
	*cluster
	throngs []*throng
}

// stage is something that befalls a crowded cluster, and how many clients it leaves.
type stage struct {
	what    string
	befall  func()
	order   throngOrder
	clients int
}

// crowd has three members serve many remote clients, and kills a member and then most clients.
func crowd(l *lab, r *report) error {
	few := l.clients / 10
	c, err := newCrowded(l, few, l.clients-few)
	if err != nil {
		return err
	}
	t := table{{"Stage", "Connected", "Holding", "Locks lost", "Requests failed", "Memory of a member, at most", "CPU, of one core", "Verdict"}}
	allMet := true
	for _, s := range []stage{
		{"Three members", func() {}, countLost, l.clients},
		{"One is killed, and its clients move at once", c.killMember, askAll, l.clients},
		{"90% of the clients are killed", c.killClients, lockOne, few},
	} {
		log.Print(s.what)
		s.befall()
		row, met, err := c.watch(s)
		if err != nil {
			return err
		}
		t.add(row...)
		allMet = allMet && met
	}
	r.addJudged("crowd", t)
	if !allMet {
		return c.agents[0].Explain(errors.New("a stage missed its targets"))
	}
	return nil
}

func newCrowded(l *lab, sizes ...int) (*crowded, error) {
	members, err := newCluster(l, "ra", 3, 0)
	if err != nil {
		return nil, err
	}
	c, spec := &crowded{cluster: members}, throngSpec{KeyFile: l.Path("client.pem")}
	key, err := node.NewClientKey(launch.KeyFile(c.agents[0].DataDir), node.ClientKey{Name: "crowd"})
	if err := cmp.Or(err, os.WriteFile(spec.KeyFile, key, 0o600)); err != nil {
		return nil, err
	}
	for _, a := range c.agents {
		spec.Servers = append(spec.Servers, a.Bind)
	}
	for i, size := range sizes {
		log.Printf("connecting %d clients", size)
		spec.Name, spec.Clients = fmt.Sprint("throng", i), size
		t, err := l.startThrong(spec)
		if err != nil {
			return nil, err
		}
		if _, err := t.order(countLost); err != nil {
			return nil, err
		}
		c.throngs = append(c.throngs, t)
	}
	return c, nil
}

func (c *crowded) killMember() {
	c.agents[0].Stop(syscall.SIGKILL)
	c.agents = c.agents[1:]
}

func (c *crowded) killClients() {
	c.throngs[1].Stop(syscall.SIGKILL)
	c.throngs = c.throngs[:1]
}

// watch gives a stage's order, and returns its row of the table.
func (c *crowded) watch(s stage) (row []string, met bool, err error) {
	var obeyed throngReply
	var memory uint64
	var cpu float64
	err = inParallel(2, func(i int) (err error) {
		if i == 0 {
			obeyed, err = c.order(s.order)
		} else {
			memory, cpu, err = c.usageOver(crowdWatch)
		}
		return err
	})
	counted, err2 := c.order(countLost)
	connected, holding, err3 := c.served()
	if err := cmp.Or(err, err2, err3); err != nil {
		return nil, false, err
	}
	met = counted.Lost+obeyed.Failed == 0 && memory < maxCrowdMemory && connected >= s.clients
	return []string{
		s.what, bench.Count(connected), bench.Count(holding), bench.Count(counted.Lost), bench.Count(obeyed.Failed),
		mebibytes(memory), fmt.Sprintf("%.0f%%", 100*cpu), verdict(met),
	}, met, nil
}

// order gives an order to all throngs at once, and adds up their replies.
func (c *crowded) order(order throngOrder) (sum throngReply, err error) {
	replies := make([]throngReply, len(c.throngs))
	err = inParallel(len(replies), func(i int) (err error) {
		replies[i], err = c.throngs[i].order(order)
		return err
	})
	for _, r := range replies {
		sum.Lost += r.Lost
		sum.Failed += r.Failed
	}
	return sum, err
}

// usageOver returns the most memory, and the largest share of a core, that a member uses.
func (c *crowded) usageOver(watch time.Duration) (memory uint64, cpu float64, err error) {
	before, err := c.spent()
	for began := time.Now(); err == nil && time.Since(began) < watch; err = c.sleep(100 * time.Millisecond) {
		for i, a := range c.agents {
			spent, resident, err := a.usage()
			if err != nil {
				return 0, 0, err
			}
			memory, cpu = max(memory, resident), max(cpu, (spent-before[i]).Seconds()/watch.Seconds())
		}
	}
	return memory, cpu, err
}

// served returns the remote clients and their locks, as the members count them.
func (c *crowded) served() (connected, holding int, err error) {
	for _, a := range c.agents {
		status, err := a.Status(c.ctx)
		if err != nil {
			return 0, 0, a.Explain(err)
		}
		connected += status.Clients - 1 // the one that asks
		holding += status.Held
	}
	return connected, holding, nil
}

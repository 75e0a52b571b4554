package guard

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/ralock/ralock/client"
)

// holding is the locks that cover a job's names. That is one lock, unless the
// agent is too old to take several names in one request.
type holding struct {
	main *client.Lock // of the name that the command is told
	all  []*client.Lock
}

// taker waits for one request.
type taker func(client.Request) (*client.Lock, error)

// takeAll waits for all of a job's names, as given by [NamesOf].
func takeAll(take taker, request client.Request, names []string) (holding, error) {
	whole := request
	whole.Also = othersThan(request.Name, names)
	lock, err := take(whole)
	switch {
	case errors.Is(err, client.ErrOldAgent) && len(request.Also) == 0:
		// A path must keep working between an upgrade and the agent's restart.
		return takeInTurn(take, request, names)
	case err != nil:
		return holding{}, err
	}
	return holding{main: lock, all: []*client.Lock{lock}}, nil
}

func othersThan(main string, names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == main })
}

// takeInTurn takes one name after another. Their order rules out a deadlock.
func takeInTurn(take taker, request client.Request, names []string) (holding, error) {
	var h holding
	for _, name := range names {
		one := request
		one.Name = name
		lock, err := take(one)
		if err != nil {
			_ = h.finish(client.Unused)
			return holding{}, err
		}
		h.all = append(h.all, lock)
		if name == request.Name {
			h.main = lock
		}
	}
	return h, nil
}

// loss returns why a name is no longer held, or nil.
func (h holding) loss() (err error) {
	for _, lock := range h.all {
		err = cmp.Or(err, context.Cause(lock.Context()))
	}
	return err
}

// lost returns a channel that is closed when any name is lost.
func (h holding) lost() <-chan struct{} {
	lost := make(chan struct{})
	closeOnce := sync.OnceFunc(func() { close(lost) })
	for _, lock := range h.all {
		context.AfterFunc(lock.Context(), closeOnce)
	}
	return lost
}

// deadline is the earliest of the locks'.
func (h holding) deadline() time.Time {
	var deadlines []time.Time
	for _, lock := range h.all {
		deadlines = append(deadlines, lock.Deadline())
	}
	return slices.MinFunc(deadlines, time.Time.Compare)
}

func (h holding) setExitStatus(status int) {
	for _, lock := range h.all {
		lock.SetExitStatus(status)
	}
}

// finish releases every name. It returns an error if any was lost first.
func (h holding) finish(outcome client.Outcome) (loss error) {
	for _, lock := range h.all {
		loss = cmp.Or(loss, lock.Finish(outcome))
	}
	return loss
}

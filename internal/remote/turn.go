package remote

import (
	"context"
	"sync"
	"time"
)

// A process with thousands of clients, such as a client agent, must not dial for all at
// once. It would fall behind with its renewals, take every member for silent, and dial
// yet more. So dials take turns, and those of holders have turns of their own.
const (
	holderTurns = 64
	otherTurns  = 32
	// longestTurn keeps dials that wait for the network from holding up the rest.
	longestTurn = 250 * time.Millisecond
)

var turns struct {
	once            sync.Once
	holders, others chan struct{}
}

// takeTurn waits until a dial may start. Call done when it has ended.
func takeTurn(ctx context.Context, holding bool) (done func(), err error) {
	turns.once.Do(func() {
		turns.holders, turns.others = make(chan struct{}, holderTurns), make(chan struct{}, otherTurns)
	})
	taken := turns.others
	if holding {
		taken = turns.holders
	}
	if !send(ctx, taken, struct{}{}) {
		return nil, ctx.Err()
	}
	overdue := time.AfterFunc(longestTurn, func() { <-taken })
	return func() {
		if overdue.Stop() {
			<-taken
		}
	}, nil
}

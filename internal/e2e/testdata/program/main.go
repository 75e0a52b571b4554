// This program is built with the released client package. It uses the agent at
// the socket that it is given, and prints the token of an exclusive lock on x.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/ralock/ralock/client"
)

func must[T any](value T, err error) T {
	check(err == nil, err)
	return value
}

func check(ok bool, got any) {
	if !ok {
		log.Panic("unexpected: ", got)
	}
}

func unlock(lock *client.Lock) {
	err := lock.Unlock()
	check(err == nil, err)
}

func main() {
	ctx := context.Background()
	first, second := must(client.Dial(ctx, os.Args[1])), must(client.Dial(ctx, os.Args[1]))
	defer first.Close()
	defer second.Close()

	lock := must(first.Lock(ctx, "x"))
	_, err := second.TryLock(ctx, "x")
	check(errors.Is(err, client.ErrBusy), err)
	locks := must(second.Locks(ctx, "x"))
	check(len(locks.Locks) == 1 && len(locks.Locks[0].Holders) == 1, locks)
	members := must(second.Members(ctx))
	check(len(members) == 1 && members[0].State == "active", members)

	// Only renewals keep a lock for longer than the lease.
	status := must(second.Status(ctx))
	check(status.Ready && status.Held == 1, status)
	time.Sleep(time.Duration(float64(status.Lease) * float64(time.Second)))
	unlock(lock)

	reader := must(first.RLock(ctx, "x"))
	unlock(must(second.RLock(ctx, "x")))
	unlock(reader)
	place := must(first.Semaphore(ctx, "pool", 2))
	unlock(must(second.Semaphore(ctx, "pool", 2)))
	unlock(place)

	broken := must(first.Lock(ctx, "broken"))
	go second.Break(ctx, "broken")
	<-broken.Context().Done()
	err = broken.Unlock()
	check(errors.Is(err, client.ErrLost), err)

	fmt.Println(lock.Token())
}

package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/ralock/ralock/client"
)

func migrate(ctx context.Context, token uint64) error {
	fmt.Println("migrating with token", token)
	return ctx.Err()
}

func Example() {
	ctx := context.Background()
	c, err := client.Dial(ctx, "") // the local agent
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	lock, err := c.Lock(ctx, "migration")
	if err != nil {
		log.Fatal(err)
	}
	// The lock's context ends if the lock is lost, and Unlock then says so.
	if err := errors.Join(migrate(lock.Context(), lock.Token()), lock.Unlock()); err != nil {
		log.Fatal(err)
	}
}

func ExampleClient_TryLock() {
	ctx := context.Background()
	c, err := client.Dial(ctx, "")
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	switch lock, err := c.TryLock(ctx, "report"); {
	case errors.Is(err, client.ErrBusy):
		fmt.Println("another host is on it")
	case err != nil:
		log.Fatal(err) // perhaps nobody is: do not skip the job in silence
	default:
		defer lock.Unlock()
		fmt.Println("writing the report")
	}
}

package node_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/node"
)

// A program that is a node itself. On the other hosts it would skip Init, and
// give Start the founder's address in Join and a copy of its key in KeyFile.
func Example() {
	dir, err := os.MkdirTemp("", "ralock")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	if _, err := node.Init(node.Founding{DataDir: dir}); err != nil {
		log.Fatal(err)
	}
	n, err := node.Start(node.Config{DataDir: dir, Bind: "127.0.0.1:0"})
	if err != nil {
		log.Fatal(err)
	}
	defer n.Close()

	lock, err := n.Lock(context.Background(), "deploy")
	if err != nil {
		log.Fatal(err)
	}
	_, err = n.TryLock(context.Background(), "deploy")
	fmt.Println("busy for others:", errors.Is(err, client.ErrBusy))
	fmt.Println("held throughout:", lock.Unlock() == nil)
	// Output:
	// busy for others: true
	// held throughout: true
}

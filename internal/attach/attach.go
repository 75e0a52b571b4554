// Package attach lets package node make a client of its own, without the public
// API showing how.
package attach

import "github.com/ralock/ralock/internal/ipc"

// Conn is a client's connection to a node.
type Conn interface {
	// Send passes on commands, and never waits for the node. alone says that no
	// other answer is awaited, so there is nothing to gather them with.
	Send(commands []ipc.Command, alone bool)
	Close()
}

// Client returns a *client.Client that talks over conn, and the function that
// takes its events. Package client sets it.
var Client func(conn Conn) (client any, deliver func(*ipc.Event))

// Package ipc is the protocol between a node and its clients, over the Unix
// socket, over TLS or within a process. docs/protocol.md specifies it.
package ipc

// The versions of the socket protocol. Version 2 only adds: optional fields at
// the end of some frames, and kinds of command, event and call.
const (
	Version1 = 1
	Version2 = 2
	Version  = Version2 // the newest
)

// MaxText bounds the text of a frame. A longer answer comes in parts.
const MaxText = 128 << 10

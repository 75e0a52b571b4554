package client

import (
	"context"
	"os"
	"path/filepath"

	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/remote"
)

// serverDialer reaches members over TLS.
type serverDialer struct {
	keyFile string
	members *remote.Dialer // with the last key that could be read
	used    bool
}

func newServerDialer(servers []string, keyFile string) (*serverDialer, error) {
	key, err := remote.ReadKey(keyFile)
	if err != nil {
		return nil, err
	}
	members, err := remote.NewDialer(servers, key)
	if err != nil {
		return nil, err
	}
	d := &serverDialer{keyFile: keyFile, members: members}
	if absolute, err := filepath.Abs(keyFile); err == nil { // the program may change directory
		d.keyFile = absolute
	}
	return d, nil
}

func (d *serverDialer) dial(ctx context.Context, wish remote.Wish) (*socketConn, error) {
	// A pipe, as from <(vault read ...), can be read only once, and a second try may block.
	if info, err := os.Stat(d.keyFile); d.used && err == nil && info.Mode().IsRegular() {
		if key, err := remote.ReadKey(d.keyFile); err == nil { // the old key serves while the file is being replaced
			d.members = d.members.WithKey(key)
		}
	}
	d.used = true
	host, _ := os.Hostname()
	hello := ipc.Command{Op: ipc.OpHello, ID: ipc.Version, Text: programName(), PID: os.Getpid(), Host: host}
	conn, err := d.members.Dial(ctx, &hello, wish)
	if err != nil {
		return nil, err
	}
	s := newSocketConn(conn.Socket, conn.Stream, conn.Frames, conn.Welcome.Node)
	s.addr = conn.Addr
	return s, nil
}

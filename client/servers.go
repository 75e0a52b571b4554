package client

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/remote"
)

// serverDialer reaches members over TLS.
type serverDialer struct {
	servers []string
	keyFile string
	members *remote.Dialer // with the last key that could be read
	used    bool
}

func newServerDialer(servers []string, keyFile string) (*serverDialer, error) {
	d := &serverDialer{servers: slices.Clone(servers), keyFile: keyFile}
	if err := d.readKey(); err != nil {
		return nil, err
	}
	if absolute, err := filepath.Abs(keyFile); err == nil { // the program may change directory
		d.keyFile = absolute
	}
	return d, nil
}

func (d *serverDialer) readKey() error {
	key, err := remote.ReadKey(d.keyFile)
	if err != nil {
		return err
	}
	members, err := remote.NewDialer(d.servers, key)
	if err == nil {
		d.members = members
	}
	return err
}

func (d *serverDialer) dial(ctx context.Context, wish remote.Wish) (*socketConn, error) {
	// A pipe, as from <(vault read ...), can be read only once, and a second try may block.
	if info, err := os.Stat(d.keyFile); d.used && err == nil && info.Mode().IsRegular() {
		_ = d.readKey() // the old key serves while the file is being replaced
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

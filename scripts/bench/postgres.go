package main

import (
	"cmp"
	"context"
	"hash/crc64"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/jackc/pgx/v5"

	"github.com/ralock/ralock/internal/bench"
)

var postgres = &system{key: "postgres", title: "One PostgreSQL", start: startPostgres, connect: oneEach(dialPostgres)}

func startPostgres(l *lab) (*deployment, error) {
	bin := "" // on the PATH, except on Debian
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres"); len(found) > 0 {
		bin = filepath.Dir(found[len(found)-1])
	}
	version, err := l.version(filepath.Join(bin, "postgres"))
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(l.memory, "postgres")
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	var user *syscall.Credential
	if os.Geteuid() == 0 { // which PostgreSQL refuses
		const nobody = 65534
		user = &syscall.Credential{Uid: nobody, Gid: nobody}
		if err := cmp.Or(os.Chmod(l.memory, 0o711), os.Chown(dir, nobody, nobody)); err != nil {
			return nil, err
		}
	}
	command := func(program string, args ...string) *exec.Cmd {
		cmd := l.command(filepath.Join(bin, program), append(args, "-D", dir)...)
		cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Credential: user}
		cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGQUIT) } // SIGKILL would leak shared memory
		return cmd
	}
	if _, err := output(command("initdb", "--no-sync", "--no-locale", "--auth=trust", "--username=bench")); err != nil {
		return nil, err
	}
	d := &deployment{version: version, addresses: freeAddresses(1)}
	if err := d.startServer(l, command("postgres", "-F", "-h", loopback, "-p", portOf(d.addresses[0]), "-k", "")); err != nil {
		return nil, err
	}
	l.atEnd = append(l.atEnd, func() { d.servers[0].Stop(syscall.SIGQUIT) })
	return d, d.servers[0].Await(l.ctx, func(ctx context.Context) error {
		conn, err := connectPostgres(ctx, d.addresses[0])
		if err != nil {
			return err
		}
		return conn.Close(ctx)
	})
}

func connectPostgres(ctx context.Context, address string) (*pgx.Conn, error) {
	return pgx.Connect(ctx, "postgres://bench@"+address+"/postgres?sslmode=disable")
}

// postgresClient takes advisory locks, which are named by numbers.
type postgresClient struct {
	conn *pgx.Conn
	held int64
}

var postgresKeys = crc64.MakeTable(crc64.ECMA)

func dialPostgres(ctx context.Context, s site) (bench.Client, error) {
	conn, err := connectPostgres(ctx, s.nearest())
	return &postgresClient{conn: conn}, err
}

// Lock does not pass its context on, since pgx pays to watch one.
func (c *postgresClient) Lock(_ context.Context, name string) error {
	c.held = int64(crc64.Checksum([]byte(name), postgresKeys))
	_, err := c.conn.Exec(context.Background(), "select pg_advisory_lock($1)", c.held)
	return err
}

func (c *postgresClient) Unlock() error {
	_, err := c.conn.Exec(context.Background(), "select pg_advisory_unlock($1)", c.held)
	return err
}

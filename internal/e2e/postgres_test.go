package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// postgres is a server of the test's own, on a socket in a directory of its own.
type postgres struct {
	t   *testing.T
	env []string
}

func startPostgres(c *cluster) *postgres {
	t := c.t
	programs, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres") // where Debian has it
	if onPath, err := exec.LookPath("postgres"); err == nil {
		programs = append(programs, onPath)
	}
	if len(programs) == 0 && os.Getenv("REQUIRE_POSTGRES") == "" {
		t.Skip("PostgreSQL is not installed")
	} else if len(programs) == 0 {
		t.Fatal("PostgreSQL is not installed")
	}
	bin, dir := filepath.Dir(programs[len(programs)-1]), c.path("postgres")
	must(t, os.Mkdir(dir, 0o700))
	var user *syscall.Credential
	if os.Geteuid() == 0 { // which PostgreSQL refuses
		const nobody = 65534
		user = &syscall.Credential{Uid: nobody, Gid: nobody}
		must(t, os.Chmod(c.dir, 0o711))
		must(t, os.Chown(dir, nobody, nobody))
	}
	start := func(program string, args ...string) *process {
		cmd := exec.Command(filepath.Join(bin, program), append(args, "-D", dir)...)
		cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Credential: user}
		p, err := c.launcher.Start(cmd)
		must(t, err)
		return c.newProcess(p)
	}
	start("initdb", "--no-sync", "--no-locale", "--auth=trust", "--username=test").wait().expect(t, 0)
	server := start("postgres", "-F", "-h", "", "-k", dir, "-p", "5432")
	t.Cleanup(func() { server.Stop(syscall.SIGQUIT) }) // SIGKILL would leak shared memory

	db := &postgres{t, []string{
		"PGHOST=" + dir, "PGPORT=5432", "PGUSER=test", "PGDATABASE=postgres", "PATH=" + bin + ":" + os.Getenv("PATH"),
	}}
	db.await("SELECT 1", "1")
	return db
}

func (db *postgres) run(words ...string) result {
	return execute("", "env", append(db.env, words...)...)
}

func (db *postgres) await(query, want string) {
	db.t.Helper()
	eventually(db.t, query+" gives "+want, func() bool { return strings.TrimSpace(db.run("psql", "-XAtc", query).stdout) == want })
}

func TestRecipeMigration(t *testing.T) {
	c, n := startCluster(t, 2, longLease)
	db := startPostgres(c)
	const script = "../../docs/examples/migrate.sh"
	db.run("psql", "-X", "-v", "ON_ERROR_STOP=1", "-f", "../../docs/examples/fence.sql", "-c",
		"CREATE TABLE migrations (step text PRIMARY KEY); CREATE TABLE prices AS SELECT 5 AS amount").expect(t, 0)
	migrate := func(a *agent) *process {
		return c.spawn(db.env, binary, "run", "--socket", a.socket, "-w", "1m", "db-migrate", script)
	}
	const blocked = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'"

	// A reader's row lock makes the migration slow.
	c.spawn(db.env, "env", "psql", "-Xc", "SELECT FROM prices FOR UPDATE; SELECT pg_sleep(600)")
	db.await("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'", "1")
	first := migrate(n[0])
	db.await(blocked, "1")
	n[1].do("break", "db-migrate").expect(t, 0)
	first.wait().expect(t, 75)

	// Its psql is dead, and the next holder has the lock, but its statement is still there.
	second := migrate(n[1])
	db.await(blocked, "2")
	db.await("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'", "t")
	second.wait().expect(t, 0)
	if got := db.run("psql", "-XAtc", "SELECT amount FROM prices").expect(t, 0); got != "500\n" {
		t.Errorf("the price of 5 has become %s", got)
	}
	// The second holder wrote the fence last, so it is the dead one that did the step.
	db.await("SELECT migrations.xmin::text::bigint < fences.xmin::text::bigint FROM migrations, fences", "t")

	runs := n[1].history("db-migrate")
	db.run(fmt.Sprint("RALOCK_TOKEN=", runs[1].Token), script).expect(t, 1, "out of date")
	db.run(fmt.Sprint("RALOCK_TOKEN=", uint64(1)<<53-1), script).expect(t, 0)
}

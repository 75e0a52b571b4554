package socket

import (
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/ralock/ralock/internal/hint"
	"github.com/ralock/ralock/internal/testcluster/poll"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var eventually = poll.Eventually

// newHost returns the places of a user under cron, all inside a new directory.
func newHost(t *testing.T) (cron places, dir string) {
	t.Parallel()
	dir, err := os.MkdirTemp("/tmp", "ralock") // t.TempDir is too long for a socket
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return places{system: dir + "/system.sock", loginDir: dir + "/login", tempDir: dir + "/temp"}, dir
}

func (p places) withRuntimeDir(dir string) places {
	p.runtimeDir = dir
	return p
}

// startAgent listens, and tells each client its name.
func startAgent(t *testing.T, p places, path, name string) *Listener {
	t.Helper()
	l, err := p.listen(path, "")
	must(t, err)
	t.Cleanup(func() { l.Close() })
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			_, _ = io.WriteString(conn.(*net.UnixConn), name) // a probe does not stay to read
			conn.Close()
		}
	}()
	return l
}

// agentAt returns the name of the agent that answers, or "".
func agentAt(path string) string {
	conn, err := net.Dial("unix", path)
	if err != nil {
		return ""
	}
	defer conn.Close()
	name, _ := io.ReadAll(conn)
	return string(name)
}

func expectFinds(t *testing.T, p places, want string) {
	t.Helper()
	path, err := p.find()
	must(t, err)
	if got := agentAt(path); got != want {
		t.Fatalf("found %q at %s, want %q", got, path, want)
	}
}

// expectError also checks that flags are named only in the advice.
func expectError(t *testing.T, err error, cause, advice string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "--") {
		t.Fatalf("got %v, want %q and no flag", err, cause)
	}
	if text := hint.Text(err); !strings.HasSuffix(text, advice) {
		t.Fatalf("%q does not end in %q", text, advice)
	}
}

func TestCronAndShellFindTheUsersAgent(t *testing.T) {
	cron, dir := newHost(t)
	for _, runtimeDir := range []string{"", cron.loginDir, dir + "/elsewhere"} {
		shell := cron.withRuntimeDir(runtimeDir)
		l := startAgent(t, shell, shell.defaultSocket(), "mine")
		expectFinds(t, cron, "mine")
		expectFinds(t, shell, "mine")
		l.Close()
		if left, _ := os.ReadDir(cron.tempDir); len(left) > 0 {
			t.Fatalf("Close left %v", left)
		}
	}
}

func TestAgentIsFoundAfterTheLastLogout(t *testing.T) {
	cron, _ := newHost(t)
	shell := cron.withRuntimeDir(cron.loginDir)
	l := startAgent(t, shell, shell.defaultSocket(), "mine")
	eventually(t, "a file blocks the runtime directory", func() bool {
		return os.RemoveAll(cron.loginDir) == nil && os.WriteFile(cron.loginDir, nil, 0o600) == nil
	})
	eventually(t, "the listener notices", func() bool { return l.Err() != nil })
	expectError(t, l.Err(), "not a directory", "--socket")
	expectFinds(t, cron, "mine")
	expectFinds(t, shell, "mine")

	must(t, os.Remove(cron.loginDir))
	eventually(t, "the socket is back", func() bool { return l.Err() == nil && agentAt(shell.defaultSocket()) == "mine" })
}

func TestFindDoesNotGuess(t *testing.T) {
	cron, dir := newHost(t)
	first, second := cron.withRuntimeDir(dir+"/first"), cron.withRuntimeDir(dir+"/second")
	startAgent(t, first, first.defaultSocket(), "first")
	l := startAgent(t, second, second.defaultSocket(), "second")
	expectFinds(t, first, "first")
	expectFinds(t, second, "second")
	_, err := cron.find()
	expectError(t, err, "agents at both", "RALOCK_SOCKET")

	l.Close()
	startAgent(t, cron, cron.system, "system")
	_, err = cron.find()
	expectError(t, err, "agents at both", "RALOCK_SOCKET")
	cron.root = true
	expectFinds(t, cron, "system")
}

func TestAgentAtAChosenPathIsNotFound(t *testing.T) {
	cron, dir := newHost(t)
	startAgent(t, cron.withRuntimeDir(cron.loginDir), dir+"/chosen.sock", "chosen")
	expectFinds(t, cron, "")
}

func TestAnotherUsersDirectoryIsNotTrusted(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give a directory to another user")
	}
	cron, dir := newHost(t)
	startAgent(t, cron, cron.defaultSocket(), "theirs")
	must(t, os.Chown(cron.tempDir, 54321, -1))
	expectFinds(t, cron, "")
	_, err := cron.listen(cron.defaultSocket(), "")
	expectError(t, err, "belongs to another user", "--socket")

	shell := cron.withRuntimeDir(dir + "/run")
	startAgent(t, shell, shell.defaultSocket(), "mine")
	expectFinds(t, shell, "mine")
	if agentAt(shell.spareSocket()) != "" {
		t.Error("the spare socket is in another user's directory")
	}
}

func TestDeletedSocketsComeBack(t *testing.T) {
	cron, dir := newHost(t)
	shell := cron.withRuntimeDir(dir + "/run")
	path := shell.defaultSocket()
	startAgent(t, shell, path, "mine")
	for _, deleted := range []string{path, shell.runtimeDir, shell.tempDir} {
		eventually(t, deleted+" is deleted", func() bool { return os.RemoveAll(deleted) == nil })
		eventually(t, deleted+" is back", func() bool { return agentAt(path) == "mine" && agentAt(shell.spareSocket()) == "mine" })
	}
	info, err := os.Stat(path)
	must(t, err)
	if info.Mode().Perm() != 0o600 {
		t.Errorf("the new socket has mode %v", info.Mode())
	}
}

func TestAnotherAgentsSocketIsLeftAlone(t *testing.T) {
	p, dir := newHost(t)
	path := dir + "/first.sock"
	first := startAgent(t, p, path, "first")
	_, err := p.listen(path, "")
	expectError(t, err, "in use by another agent", "--socket")

	second, err := net.Listen("unix", dir+"/second.sock")
	must(t, err)
	defer second.Close()
	must(t, os.Rename(dir+"/second.sock", path))
	eventually(t, "the first agent notices", func() bool { return first.Err() != nil })
	expectError(t, first.Err(), "in use by another agent", "--socket")
	first.Close()
	if !listening(path) {
		t.Error("the first agent removed the second's socket")
	}
	if _, err := first.Accept(); !errors.Is(err, net.ErrClosed) {
		t.Errorf("Accept after Close: %v", err)
	}
}

func TestGroup(t *testing.T) {
	p, dir := newHost(t)
	path := dir + "/agent.sock"
	for _, group := range []string{"no-such-group", "-1"} {
		_, err := p.listen(path, group)
		expectError(t, err, "there is no group", "--socket-group")
	}
	l, err := p.listen(path, strconv.Itoa(os.Getegid()))
	must(t, err)
	defer l.Close()
	must(t, os.Remove(path))
	eventually(t, "the socket is back", func() bool { return listening(path) })
	expectError(t, ExplainDial(path, os.ErrPermission), "open to the group", "log in again")
}

func TestErrorsKeepFlagsInTheirAdvice(t *testing.T) {
	p, dir := newHost(t)
	file := filepath.Join(dir, "file")
	must(t, os.WriteFile(file, nil, 0o600))
	_, err := p.listen(file, "")
	expectError(t, err, "is not a socket", "--socket")
	_, err = p.listen(filepath.Join(dir, strings.Repeat("x", 200)), "")
	expectError(t, err, "the system allows", "--socket")
	expectError(t, ExplainDial(file, os.ErrNotExist), "no agent is listening", "RALOCK_SOCKET")
	expectError(t, ExplainDial(file, os.ErrPermission), "only the agent's own user", "let others in")
}

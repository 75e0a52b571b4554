// Package socket finds and opens the Unix socket between an agent and its clients.
package socket

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"syscall"

	"github.com/ralock/ralock/internal/hint"
)

// System returns where the system's agent listens.
func System() string {
	if runtime.GOOS == "darwin" {
		return "/var/run/ralock/ralock.sock"
	}
	return "/run/ralock/ralock.sock"
}

// Default returns where an agent of this user listens unless told
// otherwise. Root's agent is the system's.
func Default() string { return usualPlaces().defaultSocket() }

// Find returns the socket that a client should dial: the given one, or
// $RALOCK_SOCKET, or that of the only agent in the usual places. It refuses to
// guess between two agents, which may belong to different clusters.
func Find(given string) (string, error) {
	if socket := cmp.Or(given, os.Getenv("RALOCK_SOCKET")); socket != "" {
		return socket, nil
	}
	return usualPlaces().find()
}

// places is where agents listen by default, as one process sees it.
type places struct {
	system     string // the system's socket
	root       bool   // root has no other
	runtimeDir string // $XDG_RUNTIME_DIR, which cron does not set
	loginDir   string // what a login usually sets it to
	tempDir    string // the same for all of the user's processes
}

func usualPlaces() places {
	uid := strconv.Itoa(os.Geteuid())
	return places{
		system: System(), root: os.Geteuid() == 0,
		runtimeDir: os.Getenv("XDG_RUNTIME_DIR"), loginDir: "/run/user/" + uid, tempDir: "/tmp/ralock-" + uid,
	}
}

func (p places) defaultSocket() string {
	switch {
	case p.root:
		return p.system
	case p.runtimeDir == "":
		return p.tempSocket()
	}
	return p.runtimeSocket()
}

func (p places) tempSocket() string { return filepath.Join(p.tempDir, "ralock.sock") }

func (p places) runtimeSocket() string {
	return filepath.Join(cmp.Or(p.runtimeDir, p.loginDir), "ralock", "ralock.sock")
}

// spareSocket is where the agent at runtimeSocket listens too. Cron can find it
// there, and it stays when the last logout removes the runtime directory. Its
// name tells the agents of two runtime directories apart.
func (p places) spareSocket() string {
	sum := sha256.Sum256([]byte(p.runtimeSocket()))
	return filepath.Join(p.tempDir, fmt.Sprintf("spare-%x.sock", sum[:6]))
}

func (p places) find() (string, error) {
	found := p.userAgents()
	if len(found) == 0 || listening(p.system) {
		found = append(found, p.system)
	}
	if len(found) > 1 {
		err := fmt.Errorf("there are agents at both %s and %s", found[0], found[1])
		return "", hint.Add(err, "choose one with --socket or RALOCK_SOCKET")
	}
	return found[0], nil
}

// userAgents returns one socket for each running agent of this user.
func (p places) userAgents() []string {
	if p.root {
		return nil
	}
	spares := []string{p.spareSocket()}
	if p.runtimeDir == "" {
		spares, _ = filepath.Glob(filepath.Join(p.tempDir, "spare-*.sock")) // the pattern is valid
	}
	candidates := append([]string{p.runtimeSocket(), p.tempSocket()}, spares...)
	var found []string
	for _, socket := range candidates {
		sameAgent := socket == p.spareSocket() && slices.Contains(found, p.runtimeSocket())
		// Anyone can make a directory in /tmp, and pose as an agent there.
		if !sameAgent && ownsDir(filepath.Dir(socket)) && listening(socket) {
			found = append(found, socket)
		}
	}
	return found
}

// ownsDir reports whether dir belongs to this user.
func ownsDir(dir string) bool {
	info, err := os.Lstat(dir)
	return err == nil && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
}

// listening tells a live agent, even one that is closed to this user, from a
// socket file that was left behind.
func listening(socket string) bool {
	conn, err := net.Dial("unix", socket)
	if err == nil {
		conn.Close()
	}
	return err == nil || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EAGAIN)
}

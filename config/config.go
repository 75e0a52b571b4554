// Package config gathers the agent's settings from flags, RALOCK_* variables
// and a TOML file, in that order of precedence. It is not a stable API.
package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/rs/zerolog"

	"github.com/ralock/ralock/internal/fleetlock"
	"github.com/ralock/ralock/internal/socket"
	"github.com/ralock/ralock/node"
)

// Agent is what an agent runs with: a node's settings, and those of the program
// around it. [Settings] describes the fields.
type Agent struct {
	node.Config
	Role       Role
	HTTP       string
	MetricsFor []string
	LogLevel   zerolog.Level
	LogFormat  LogFormat

	FleetLock       string
	FleetLockGroups fleetlock.Groups

	membersOnly string // a setting that was given, and that a client agent has no use for
}

// LogFormat is how log lines look.
type LogFormat string

const (
	LogAuto    LogFormat = "auto" // console on a terminal, else JSON
	LogConsole LogFormat = "console"
	LogJSON    LogFormat = "json"
)

// Load returns the settings. The file may be "", and flags holds the flags that
// were given, by name, with commas between the items of a list. An error names
// the bad value and where it came from, even if another source overrides it.
func Load(file string, flags map[string]string) (Agent, error) {
	a := Agent{Config: node.Config{DataDir: defaultDataDir(), Socket: socket.Default()}}
	for _, s := range Settings() {
		if s.Default != "" {
			if err := s.set(&a, s.Default); err != nil {
				return Agent{}, err
			}
		}
	}
	if file != "" {
		if err := a.readFile(file); err != nil {
			return Agent{}, err
		}
	}
	for _, s := range Settings() {
		if text := os.Getenv(s.Variable()); text != "" {
			if err := a.give(s, text); err != nil {
				return Agent{}, fmt.Errorf("%s: %w", s.Variable(), err)
			}
		}
		if text, given := flags[s.Name]; given {
			if err := a.give(s, text); err != nil {
				return Agent{}, fmt.Errorf("--%s: %w", s.Name, err)
			}
		}
	}
	if a.Role == RoleClient {
		return a, a.checkClient()
	}
	if a.DataDir == "" {
		return Agent{}, errors.New("there is no home directory to keep the state in; set --data-dir")
	}
	return a, nil
}

// defaultDataDir returns the system's state directory for root, else the
// user's, or "" for a user without a home.
func defaultDataDir() string {
	home, err := os.UserHomeDir()
	state := os.Getenv("XDG_STATE_HOME")
	root, mac := os.Geteuid() == 0, runtime.GOOS == "darwin"
	switch {
	case root && mac:
		return "/var/db/ralock"
	case root:
		return "/var/lib/ralock"
	case filepath.IsAbs(state):
		return filepath.Join(state, "ralock")
	case err != nil:
		return ""
	case mac:
		return filepath.Join(home, "Library", "Application Support", "ralock")
	}
	return filepath.Join(home, ".local", "state", "ralock")
}

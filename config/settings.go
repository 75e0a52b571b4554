package config

import (
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/fleetlock"
)

// Kind is the shape of a setting's value.
type Kind uint8

const (
	Text   Kind = iota
	Path        // in a file, relative to that file
	List        // separated by commas, or a TOML array
	Switch      // true or false
)

// Setting is one flag, with its variable and its key in the file.
type Setting struct {
	Name     string // of the flag and the key
	Kind     Kind
	Usage    string // the word in backquotes names the value
	Default  string // a value, or
	Fallback string // what happens without one, in words

	set func(*Agent, string) error
}

// Variable returns the setting's environment variable.
func (s Setting) Variable() string {
	return "RALOCK_" + strings.ToUpper(strings.ReplaceAll(s.Name, "-", "_"))
}

// Settings lists every setting of the agent.
func Settings() []Setting {
	return []Setting{{
		Name: "role", Default: string(RoleMember),
		Usage: "`ROLE` of the agent: member, or client to serve the socket through the --join members, without a vote",
		set:   field(parseRole, func(a *Agent) *Role { return &a.Role }),
	}, {
		Name: "data-dir", Kind: Path, Fallback: "the platform's state directory",
		Usage: "`DIR` for this member's identity, vote, key, holds and history",
		set:   field(parsePath, func(a *Agent) *string { return &a.DataDir }),
	}, {
		Name: "name", Fallback: "the stored name, or the host name",
		Usage: "this member's `NAME`",
		set:   field(parseMemberName, func(a *Agent) *string { return &a.Name }),
	}, {
		Name: "bind", Default: "127.0.0.1:7946",
		Usage: "`HOST[:PORT]` to listen on for peers, TCP and UDP",
		set:   field(parseAddress, func(a *Agent) *string { return &a.Bind }),
	}, {
		Name: "advertise", Fallback: "the bind address, or for 0.0.0.0 the one that leads to peers",
		Usage: "`HOST[:PORT]` that peers dial",
		set:   field(optional(parseAddress), func(a *Agent) *string { return &a.Advertise }),
	}, {
		Name: "join", Kind: List,
		Usage: "`HOST[:PORT]` of a member to join through, the first time; repeat it, or use commas",
		set:   field(parseAddresses, func(a *Agent) *[]string { return &a.Join }),
	}, {
		Name: "bootstrap-expect", Fallback: "off",
		Usage: "found a cluster without init, once --join leads to exactly `N` agents and none has one",
		set:   field(parseFounders, func(a *Agent) *int { return &a.BootstrapExpect }),
	}, {
		Name: "lease", Fallback: core.DefaultLease.String(),
		Usage: "lease of a new cluster, a `TIME` from 1s to 10m: a longer one rides out longer outages, and fails over later",
		set:   field(parseLease, func(a *Agent) *time.Duration { return &a.Lease }),
	}, {
		Name: "algorithm", Fallback: core.DefaultAlgorithm,
		Usage: "`NAME` of a new cluster's lock algorithm: ra (Ricart-Agrawala) or central (a coordinator)",
		set:   field(parseAlgorithm, func(a *Agent) *string { return &a.Algorithm }),
	}, {
		Name: "key-file", Kind: Path, Fallback: "cluster.key in the data directory",
		Usage: "`FILE` with the cluster's key, needed the first time; for a client agent, its client key",
		set:   field(optional(parsePath), func(a *Agent) *string { return &a.KeyFile }),
	}, {
		Name: "socket", Kind: Path, Fallback: "in the platform's runtime directory",
		Usage: "`PATH` of the socket for local clients",
		set:   field(parsePath, func(a *Agent) *string { return &a.Socket }),
	}, {
		Name: "socket-group", Fallback: "only the agent's user",
		Usage: "`GROUP` that may use the socket",
		set:   field(parseText, func(a *Agent) *string { return &a.SocketGroup }),
	}, {
		Name: "admin-group", Fallback: "only root and the agent's user",
		Usage: "`GROUP` that may change the cluster, and break other users' locks",
		set:   field(parseText, func(a *Agent) *string { return &a.AdminGroup }),
	}, {
		Name: "drain-timeout", Default: "60s",
		Usage: "`TIME` that SIGTERM waits for holders before it revokes their locks",
		set:   field(ParseDuration, func(a *Agent) *time.Duration { return &a.DrainTimeout }),
	}, {
		Name: "busy-poll", Kind: Switch, Default: "false",
		Usage: "poll rather than sleep while clients take over 1,000 locks a second: faster, but fills a core",
		set:   field(parseSwitch, func(a *Agent) *bool { return &a.BusyPoll }),
	}, {
		Name: "http", Fallback: "off",
		Usage: "`HOST:PORT` to serve /metrics and /healthz on",
		set:   field(optional(parseListener), func(a *Agent) *string { return &a.HTTP }),
	}, {
		Name: "metrics-for", Kind: List,
		Usage: "lock `NAME` whose last successful run is a metric; repeat it, or use commas",
		set:   field(parseNames, func(a *Agent) *[]string { return &a.MetricsFor }),
	}, {
		Name: "fleetlock", Fallback: "off",
		Usage: "`HOST:PORT` to serve FleetLock on, for the reboots of Fedora CoreOS and Flatcar; it has no authentication",
		set:   field(optional(parseListener), func(a *Agent) *string { return &a.FleetLock }),
	}, {
		Name: "fleetlock-group", Kind: List, Fallback: "default=1",
		Usage: "`NAME=K` lets K hosts of a FleetLock group reboot at once; repeat it, or use commas",
		set:   field(parseGroups, func(a *Agent) *fleetlock.Groups { return &a.FleetLockGroups }),
	}, {
		Name: "log-level", Default: "info",
		Usage: "least `LEVEL` to log: trace, debug, info, warn or error",
		set:   field(parseLogLevel, func(a *Agent) *zerolog.Level { return &a.LogLevel }),
	}, {
		Name: "log-format", Default: string(LogAuto),
		Usage: "`FORMAT` of the log: console, json, or auto for console on a terminal",
		set:   field(parseLogFormat, func(a *Agent) *LogFormat { return &a.LogFormat }),
	}}
}

func field[T any](parse func(string) (T, error), place func(*Agent) *T) func(*Agent, string) error {
	return func(a *Agent, text string) (err error) {
		*place(a), err = parse(strings.TrimSpace(text))
		return err
	}
}

package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Role is what an agent is to its cluster.
type Role string

const (
	RoleMember Role = "member"
	RoleClient Role = "client" // a client agent, which has no vote and no state
)

func parseRole(text string) (Role, error) {
	switch role := Role(strings.ToLower(text)); role {
	case RoleMember, RoleClient:
		return role, nil
	}
	return "", fmt.Errorf("%q is neither member nor client", text)
}

// suitsClient reports whether a client agent takes a setting. It passes over
// data-dir, which the packaged config file sets for every host.
func suitsClient(name string) bool {
	return slices.Contains([]string{"role", "name", "join", "key-file", "socket", "socket-group", "log-level", "log-format", "data-dir"}, name)
}

// give takes a setting from the user, as opposed to its default.
func (a *Agent) give(s Setting, text string) error {
	if !suitsClient(s.Name) && strings.TrimSpace(text) != "" {
		a.membersOnly = s.Name
	}
	return s.set(a, text)
}

func (a *Agent) checkClient() error {
	switch {
	case a.membersOnly != "":
		return fmt.Errorf("the setting %s is for members, and this agent has the role client; remove it", a.membersOnly)
	case len(a.Join) == 0:
		return errors.New("a client agent needs the addresses of members; give them with --join")
	case a.KeyFile == "":
		return errors.New("a client agent needs a key; give --key-file, which `ralock keygen --client NAME` makes")
	}
	return nil
}

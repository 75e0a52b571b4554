package cli

import (
	"fmt"

	"github.com/ralock/ralock/config"
	"github.com/ralock/ralock/internal/fleetlock"
	"github.com/ralock/ralock/node"
)

// startWithFleetLock is [startNode], and also serves FleetLock if the settings say so.
func startWithFleetLock(s config.Agent, next *successor) (*node.Node, error) {
	if s.FleetLock == "" {
		return startNode(s, next)
	}
	listener, err := next.listen(s.FleetLock) // first, so as not to join and then fail
	if err != nil {
		return nil, fmt.Errorf("cannot serve FleetLock: %w; choose another address for --fleetlock", err)
	}
	n, err := startNode(s, next)
	if err != nil {
		listener.Close()
		return nil, err
	}
	s.Logger.Info().Stringer("address", listener.Addr()).Msg("serving FleetLock")
	server := fleetlock.Server{Holds: n, Groups: s.FleetLockGroups, Log: s.Logger}
	go func() { s.Logger.Error().Err(server.Serve(listener)).Msg("no longer serving FleetLock") }()
	return n, nil
}

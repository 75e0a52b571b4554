package wire

import (
	"context"
	"errors"
	"net/netip"
	"syscall"

	"github.com/rs/zerolog"
)

// What the next process of an agent can try while the last one still runs.

// TryListen returns why a node could not listen at these addresses, once the one that is
// bound to running has gone. If that one is in the way, it can try only the host's address.
func TryListen(at Addresses, running netip.AddrPort) error {
	port, err := Listen(at, zerolog.Nop())
	if errors.Is(err, syscall.EADDRINUSE) && Overlap(at.Bind, running) {
		at.Bind = netip.AddrPortFrom(at.Bind.Addr(), 0)
		port, err = Listen(at, zerolog.Nop())
	}
	if err != nil {
		return err
	}
	return port.Shutdown()
}

// Overlap reports whether a listener at one address keeps another from the other.
func Overlap(a, b netip.AddrPort) bool {
	return a.Port() == b.Port() && (a.Addr() == b.Addr() || a.Addr().IsUnspecified() || b.Addr().IsUnspecified())
}

// TryGreeting returns why this program, with these keys, could not link to the agent at addr.
func TryGreeting(ctx context.Context, addr, zone string, keys Keyring) error {
	config, err := keys.tlsConfig()
	if err != nil {
		return err
	}
	inquiry := newInquiry(Identity{}, config, zone)
	defer inquiry.Close()
	_, err = inquiry.Ask(ctx, addr)
	return err
}

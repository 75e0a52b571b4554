package remote

import (
	"context"
	"crypto/tls"
)

// TrustingLike returns k, but trusting the members that other does.
func (k *Key) TrustingLike(other *Key) *Key { return &Key{k.Rights, k.certificate, other.authority} }

// AsServer returns settings that present k where a member's key belongs.
func (k *Key) AsServer() *tls.Config {
	config := commonConfig()
	config.Certificates = []tls.Certificate{k.certificate}
	return config
}

// LookUpWith replaces the resolver.
func (d *Dialer) LookUpWith(lookup func(context.Context, string) ([]string, error)) {
	d.lookup = lookup
}

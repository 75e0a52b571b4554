package wire

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"slices"

	"github.com/ralock/ralock/internal/clusterkey"
)

// ErrWrongKey means that the two ends have no cluster key in common.
var ErrWrongKey = errors.New("the cluster keys differ")

// Keyring is the cluster key, as members use it among themselves.
type Keyring struct{ clusterkey.Ring }

// NewKey returns a random key, as a line of a key file without its newline.
func NewKey() string { return clusterkey.New() }

// ParseKeyring reads a key file.
func ParseKeyring(text string) (Keyring, error) {
	ring, err := clusterkey.Parse(text)
	return Keyring{ring}, err
}

// GossipKeys returns memberlist's keys.
func (r Keyring) GossipKeys() [][]byte { return r.Derive("ralock gossip") }

// tlsConfig serves both ends. Go's TLS has no pre-shared keys, so every node
// derives the same key pair and demands it of the other; the handshake proves
// possession. Names and dates play no part, so clocks cannot break it.
func (r Keyring) tlsConfig() (*tls.Config, error) {
	var pairs []ed25519.PrivateKey
	for _, seed := range r.Derive("ralock link") {
		pairs = append(pairs, ed25519.NewKeyFromSeed(seed))
	}
	template := &x509.Certificate{}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, pairs[0].Public(), pairs[0])
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:                  tls.VersionTLS13,
		Certificates:                []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: pairs[0]}},
		ClientAuth:                  tls.RequireAnyClientCert,
		InsecureSkipVerify:          true, // VerifyConnection checks the key instead of a chain
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true, // one write for a batch, from the start
		VerifyConnection: func(s tls.ConnectionState) error {
			if !slices.ContainsFunc(pairs, func(pair ed25519.PrivateKey) bool {
				return pair.Public().(ed25519.PublicKey).Equal(s.PeerCertificates[0].PublicKey)
			}) {
				return ErrWrongKey
			}
			return nil
		},
	}, nil
}

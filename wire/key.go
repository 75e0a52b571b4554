package wire

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	keySize = 32
	maxKeys = 8
)

// ErrWrongKey means that the two ends have no cluster key in common.
var ErrWrongKey = errors.New("the cluster keys differ")

// Keyring is the cluster key. A node uses the first and accepts all, so that a
// key can be replaced one host at a time. It prints as nothing.
type Keyring struct{ keys [][]byte }

func (Keyring) String() string { return "(cluster key)" }

// NewKey returns a random key, as a line of a key file without its newline.
func NewKey() string {
	key := make([]byte, keySize)
	rand.Read(key)
	return base64.StdEncoding.EncodeToString(key)
}

// ParseKeyring reads a key file: a key on each line, in base64. Errors never
// quote the text.
func ParseKeyring(text string) (Keyring, error) {
	var ring Keyring
	for i, line := range strings.Split(strings.TrimPrefix(text, "\uFEFF"), "\n") {
		line, _, _ = strings.Cut(line, "#")
		line = strings.TrimSpace(line)
		if line == "" {
			continue
		}
		key, err := base64.StdEncoding.DecodeString(line)
		if err != nil || len(key) != keySize {
			return Keyring{}, fmt.Errorf("line %d is not a cluster key, which is 44 characters of base64 in a plain UTF-8 file", i+1)
		}
		ring.keys = append(ring.keys, key)
	}
	if n := len(ring.keys); n == 0 || n > maxKeys {
		return Keyring{}, fmt.Errorf("it holds %d keys, and must hold 1 to %d", n, maxKeys)
	}
	return ring, nil
}

// File returns the keyring as a key file.
func (r Keyring) File() []byte {
	var text []byte
	for _, key := range r.keys {
		text = append(base64.StdEncoding.AppendEncode(text, key), '\n')
	}
	return text
}

// GossipKeys returns memberlist's keys.
func (r Keyring) GossipKeys() [][]byte { return r.derive("ralock gossip") }

func (r Keyring) derive(purpose string) (keys [][]byte) {
	for _, key := range r.keys {
		derived, err := hkdf.Key(sha256.New, key, nil, purpose, keySize)
		if err != nil {
			panic(err) // only for an impossible length
		}
		keys = append(keys, derived)
	}
	return keys
}

// tlsConfig serves both ends. Go's TLS has no pre-shared keys, so every node
// derives the same key pair and demands it of the other; the handshake proves
// possession. Names and dates play no part, so clocks cannot break it.
func (r Keyring) tlsConfig() (*tls.Config, error) {
	var pairs []ed25519.PrivateKey
	for _, seed := range r.derive("ralock link") {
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

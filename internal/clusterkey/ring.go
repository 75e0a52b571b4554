// Package clusterkey is the secret that a cluster's members share, and its file.
package clusterkey

import (
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
)

const (
	keySize = 32
	maxKeys = 8
)

// Ring is the cluster key. A node uses the first and accepts all, so that a
// key can be replaced one host at a time. It prints as nothing.
type Ring struct{ keys [][]byte }

func (Ring) String() string { return "(cluster key)" }

// New returns a random key, as a line of a key file without its newline.
func New() string {
	key := make([]byte, keySize)
	rand.Read(key)
	return base64.StdEncoding.EncodeToString(key)
}

// Parse reads a key file: a key on each line, in base64. Errors never
// quote the text.
func Parse(text string) (Ring, error) {
	if strings.Contains(text, "-----BEGIN CERTIFICATE-----") {
		return Ring{}, errors.New("it is a client key, which can take locks but not stand in for the cluster key")
	}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(text, "\uFEFF"))
	var ring Ring
	for i, line := range strings.Split(text, "\n") {
		line, _, _ = strings.Cut(line, "#")
		line = strings.TrimSpace(line)
		if line == "" {
			continue
		}
		key, err := base64.StdEncoding.DecodeString(line)
		if err != nil || len(key) != keySize {
			return Ring{}, fmt.Errorf("line %d is not a cluster key, which is 44 characters of base64 in a plain UTF-8 file", i+1)
		}
		ring.keys = append(ring.keys, key)
	}
	if n := len(ring.keys); n == 0 || n > maxKeys {
		return Ring{}, fmt.Errorf("it holds %d keys, and must hold 1 to %d", n, maxKeys)
	}
	return ring, nil
}

// File returns the ring as a key file.
func (r Ring) File() []byte {
	var text []byte
	for _, key := range r.keys {
		text = append(base64.StdEncoding.AppendEncode(text, key), '\n')
	}
	return text
}

// Derive returns a secret for each key, which says nothing of those for other purposes.
func (r Ring) Derive(purpose string) (keys [][]byte) {
	for _, key := range r.keys {
		derived, err := hkdf.Key(sha256.New, key, nil, purpose, keySize)
		if err != nil {
			panic(err) // only for an impossible length
		}
		keys = append(keys, derived)
	}
	return keys
}

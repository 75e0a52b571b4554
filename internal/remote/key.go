package remote

import (
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"

	"github.com/ralock/ralock/internal/clusterkey"
	"github.com/ralock/ralock/internal/hint"
)

// The kinds of PEM block in a client key.
const (
	certificateBlock = "CERTIFICATE"
	privateBlock     = "PRIVATE KEY"
)

const (
	maxKeyFile = 64 << 10
	// clusterKeyName is the client key that a cluster key stands for.
	clusterKeyName = "cluster"
)

// Key is a client key. It prints as its rights.
type Key struct {
	Rights
	certificate tls.Certificate
	authority   ed25519.PublicKey
}

// lastRead saves checking a signature for each dial, since clients read their key afresh.
var lastRead atomic.Pointer[keyFile]

type keyFile struct {
	text string
	key  *Key
}

// ReadKey reads a client key's file, as [ParseKey] does.
func ReadKey(path string) (*Key, error) {
	if path == "" {
		return nil, hint.Add(errors.New("a client on another host needs a key file"), "give --key-file; `ralock keygen --client NAME` makes one")
	}
	if _, err := clusterkey.Parse(path); err == nil || strings.Contains(path, "-----BEGIN") {
		return nil, hint.Add(errors.New("the key itself was given as the key file"), "--key-file takes the path of a file")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the client key: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxKeyFile))
	if err != nil {
		return nil, fmt.Errorf("cannot read the client key: %w", err)
	}
	if last := lastRead.Load(); last != nil && last.text == string(text) {
		return last.key, nil
	}
	key, err := ParseKey(string(text))
	if err != nil {
		return nil, hint.Add(fmt.Errorf("cannot use the key file %s: %w", path, err), "make one with `ralock keygen --client NAME`")
	}
	lastRead.Store(&keyFile{string(text), key})
	return key, nil
}

// ParseKey reads a client key. A cluster key will do too, and stands for a client
// key named "cluster" with no prefix or expiry. Errors never quote the text.
func ParseKey(text string) (*Key, error) {
	if ring, err := clusterkey.Parse(text); err == nil {
		file, err := Issue(ring, Rights{Name: clusterKeyName})
		if err != nil {
			return nil, err
		}
		text = string(file)
	}
	certificates, privates := blocksOf(text)
	switch {
	case len(certificates)+len(privates) == 0:
		return nil, errors.New("it is neither a client key (PEM) nor a cluster key (44 characters of base64), in plain UTF-8")
	case len(certificates) != 2 || len(privates) != 1:
		return nil, fmt.Errorf("a client key has 2 certificates and 1 private key, and this has %d and %d", len(certificates), len(privates))
	}
	key, ok := assemble(certificates[0], privates[0], certificates[1])
	if !ok {
		return nil, errors.New("it is damaged, or is not a client key of ralock")
	}
	return key, nil
}

// blocksOf finds PEM blocks even if they are indented or run together on one line, as
// YAML files and CI variables leave them.
func blocksOf(text string) (certificates, privates [][]byte) {
	for _, kind := range []string{certificateBlock, privateBlock} {
		for _, marker := range []string{"-----BEGIN " + kind + "-----", "-----END " + kind + "-----"} {
			text = strings.ReplaceAll(text, marker, "\n"+marker+"\n")
		}
	}
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		switch block.Type {
		case certificateBlock:
			certificates = append(certificates, block.Bytes)
		case privateBlock:
			privates = append(privates, block.Bytes)
		}
	}
	return certificates, privates
}

// assemble returns a key, if its three parts belong together.
func assemble(certificateDER, privateDER, authorityDER []byte) (_ *Key, ok bool) {
	certificate, err1 := x509.ParseCertificate(certificateDER)
	secret, err2 := x509.ParsePKCS8PrivateKey(privateDER)
	authority, err3 := x509.ParseCertificate(authorityDER)
	if errors.Join(err1, err2, err3) != nil {
		return nil, false
	}
	private, ok := secret.(ed25519.PrivateKey)
	if !ok || !private.Public().(ed25519.PublicKey).Equal(certificate.PublicKey) {
		return nil, false
	}
	public, ok := authority.PublicKey.(ed25519.PublicKey)
	if !ok {
		return nil, false
	}
	rights, ok := rightsIn(certificate, authority)
	pair := tls.Certificate{Certificate: [][]byte{certificateDER}, PrivateKey: private, Leaf: certificate}
	return &Key{Rights: rights, certificate: pair, authority: public}, ok
}

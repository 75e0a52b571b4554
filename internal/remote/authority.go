// Package remote connects clients on other hosts to a cluster's members, over TLS:
// their keys, their dialer, and the door through which a member lets them in.
//
// Each cluster key yields one key pair, the authority. It signs the clients'
// certificates, and members prove themselves to clients with it. Links between members
// demand another pair, so nothing in a client key is of any use there.
package remote

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"math/big"
	"time"

	"github.com/ralock/ralock/internal/clusterkey"
)

// authority is what one cluster key is to clients.
type authority struct {
	private     ed25519.PrivateKey
	certificate *x509.Certificate // signed by itself
}

// authorities returns one for each key of the ring.
func authorities(ring clusterkey.Ring) (all []authority, err error) {
	for _, seed := range ring.Derive("ralock client authority") {
		private := ed25519.NewKeyFromSeed(seed)
		name := serverName(private.Public().(ed25519.PublicKey))
		template := &x509.Certificate{
			SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: name}, DNSNames: []string{name},
			NotBefore: time.Unix(0, 0), NotAfter: never(),
			IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		}
		der, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
		if err != nil {
			return nil, err
		}
		certificate, err := x509.ParseCertificate(der)
		if err != nil {
			return nil, err
		}
		all = append(all, authority{private, certificate})
	}
	return all, nil
}

// serverName is how a client asks for the authority that it knows. While a cluster's
// key is being replaced, members have several.
func serverName(authority ed25519.PublicKey) string {
	sum := sha256.Sum256(authority)
	return fmt.Sprintf("k%x.ralock.invalid", sum[:8])
}

// never is the date that means no expiry (RFC 5280, 4.1.2.5).
func never() time.Time { return time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC) }

// Issue returns the file of a new client key, signed by the first key of the ring.
func Issue(ring clusterkey.Ring, rights Rights) ([]byte, error) {
	if err := rights.Check(); err != nil {
		return nil, err
	}
	all, err := authorities(ring)
	if err != nil {
		return nil, err
	}
	signer := all[0]
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.CreateCertificate(rand.Reader, rights.template(), signer.certificate, public, signer.private)
	if err != nil {
		return nil, err
	}
	secret, err := x509.MarshalPKCS8PrivateKey(private)
	if err != nil {
		return nil, err
	}
	file := fmt.Appendf(nil, "# ralock client key %v. Keep it secret.\n", rights)
	for _, block := range []pem.Block{
		{Type: certificateBlock, Bytes: certificate},
		{Type: privateBlock, Bytes: secret},
		{Type: certificateBlock, Bytes: signer.certificate.Raw},
	} {
		file = append(file, pem.EncodeToMemory(&block)...)
	}
	return file, nil
}

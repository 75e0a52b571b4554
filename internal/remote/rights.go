package remote

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"strings"
	"time"

	"github.com/ralock/ralock/internal/ipc"
)

const maxKeyName = 64

// Rights is what a client key's certificate says.
type Rights struct {
	Name    string
	Prefix  string    // of every name that it may use or see
	Expires time.Time // zero for never
}

// Check returns what is wrong with r, if anything.
func (r Rights) Check() error {
	// A slash would let one key pass for a user of another: "key:NAME/USER".
	foreign := func(c rune) bool {
		return !('a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || strings.ContainsRune("._-@", c))
	}
	if r.Name == "" || len(r.Name) > maxKeyName || strings.ContainsFunc(r.Name, foreign) {
		return fmt.Errorf("%q cannot be a client key's name, which is 1 to %d ASCII letters, digits and marks from ._-@", r.Name, maxKeyName)
	}
	if err := ipc.CheckName(r.Prefix); err != nil && r.Prefix != "" {
		return fmt.Errorf("no name can start with that prefix: %w", err)
	}
	return nil
}

// CheckTime returns an error if the key has expired.
func (r Rights) CheckTime(now time.Time) error {
	if r.Expires.IsZero() || now.Before(r.Expires) {
		return nil
	}
	return fmt.Errorf("the client key %q expired at %s; make another with `ralock keygen --client`", r.Name, r.expiry())
}

// CheckName returns an error if a lock's name is outside the prefix.
func (r Rights) CheckName(name string) error {
	if strings.HasPrefix(name, r.Prefix) {
		return nil
	}
	return fmt.Errorf("the client key %q is only for names that start with %q, and %q does not", r.Name, r.Prefix, name)
}

func (r Rights) expiry() string { return r.Expires.UTC().Format(time.RFC3339) }

func (r Rights) String() string {
	names, until := "all names", "with no expiry"
	if r.Prefix != "" {
		names = fmt.Sprintf("names that start with %q", r.Prefix)
	}
	if !r.Expires.IsZero() {
		until = "until " + r.expiry()
	}
	return fmt.Sprintf("%q, for %s, %s", r.Name, names, until)
}

// template puts r in a certificate. It is valid from 1970, so that a member whose
// clock is behind takes a new key.
func (r Rights) template() *x509.Certificate {
	c := &x509.Certificate{
		Subject: pkix.Name{CommonName: r.Name}, NotBefore: time.Unix(0, 0), NotAfter: never(),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	if r.Prefix != "" {
		c.Subject.OrganizationalUnit = []string{r.Prefix}
	}
	if !r.Expires.IsZero() {
		c.NotAfter = r.Expires
	}
	return c
}

// rightsIn reads a certificate, if the authority signed it for a client.
func rightsIn(c, authority *x509.Certificate) (r Rights, signed bool) {
	if c.IsCA || c.CheckSignatureFrom(authority) != nil {
		return Rights{}, false
	}
	r = Rights{Name: c.Subject.CommonName, Prefix: strings.Join(c.Subject.OrganizationalUnit, "")}
	if c.NotAfter.Before(never()) {
		r.Expires = c.NotAfter
	}
	return r, true
}

package remote

import (
	"crypto/tls"
	"errors"
	"slices"
	"strings"
)

// A client names these in its TLS hello (ALPN), where a member names none.
const (
	clientProtocol = "ralock-client"
	holderProtocol = "ralock-holder" // besides, if it has locks to resume
)

var errNotMember = errors.New("it does not have the cluster key that signed this client key")

// commonConfig keeps handshakes cheap, since thousands come at once when a member dies.
func commonConfig() *tls.Config {
	return &tls.Config{
		MinVersion:                  tls.VersionTLS13,
		CurvePreferences:            []tls.CurveID{tls.X25519},
		NextProtos:                  []string{clientProtocol},
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true, // one write for a batch, from the start
	}
}

// clientConfig trusts one public key. Host names and dates play no part.
func (k *Key) clientConfig(holding bool) *tls.Config {
	config := commonConfig()
	if holding {
		config.NextProtos = append(config.NextProtos, holderProtocol)
	}
	config.ServerName = serverName(k.authority)
	config.Certificates = []tls.Certificate{k.certificate}
	config.InsecureSkipVerify = true // VerifyConnection checks the key instead of a chain
	config.VerifyConnection = func(s tls.ConnectionState) error {
		switch {
		case s.NegotiatedProtocol != clientProtocol:
			return errors.New("it speaks TLS, but is not a ralock agent that serves clients on other hosts")
		case !k.authority.Equal(s.PeerCertificates[0].PublicKey):
			return errNotMember
		}
		return nil
	}
	return config
}

// serverConfig takes any certificate whose private key the client has. The door
// checks it afterwards, when it can give the reason for a refusal in words.
func (a authority) serverConfig() *tls.Config {
	config := commonConfig()
	config.Certificates = []tls.Certificate{{Certificate: [][]byte{a.certificate.Raw}, PrivateKey: a.private, Leaf: a.certificate}}
	config.ClientAuth = tls.RequireAnyClientCert
	return config
}

// IsClient reports whether a TLS hello is a client's, and not a member's.
func IsClient(hello *tls.ClientHelloInfo) bool {
	return slices.Contains(hello.SupportedProtos, clientProtocol)
}

// isBadCertificate recognises the other end's refusal of a certificate, which has no type.
func isBadCertificate(err error) bool { return strings.Contains(err.Error(), "tls: bad certificate") }

//go:build linux

package lab

import (
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"
)

// zone is the cluster's DNS, which knows one headless Service.
type zone struct {
	name string

	mu      sync.Mutex
	records []*record
	pace    pace
}

// pace is how badly DNS behaves.
type pace struct {
	lag   time.Duration // until a change shows, as through a cache
	delay time.Duration // of every answer
	down  bool
}

// record is a pod's address, and the time in which answers have it.
type record struct {
	ip          string
	from, until time.Time
}

func serveZone(t *testing.T, address, name string) *zone {
	z := &zone{name: name}
	conn, err := net.ListenPacket("udp", net.JoinHostPort(address, "53"))
	must(t, err)
	go dns.ActivateAndServe(nil, conn, z)
	t.Cleanup(func() { conn.Close() })
	return z
}

func (z *zone) setPace(p pace) {
	z.mu.Lock()
	defer z.mu.Unlock()
	z.pace = p
}

func (z *zone) publish(ip string) (withdraw func()) {
	z.mu.Lock()
	defer z.mu.Unlock()
	r := &record{ip: ip, from: time.Now().Add(z.pace.lag), until: time.Now().AddDate(1, 0, 0)}
	z.records = append(z.records, r)
	return func() {
		z.mu.Lock()
		defer z.mu.Unlock()
		r.until = time.Now().Add(z.pace.lag)
	}
}

func (z *zone) now() (ips []string, _ pace) {
	z.mu.Lock()
	defer z.mu.Unlock()
	for _, r := range z.records {
		if now := time.Now(); now.After(r.from) && now.Before(r.until) && !slices.Contains(ips, r.ip) {
			ips = append(ips, r.ip)
		}
	}
	return ips, z.pace
}

func (z *zone) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	ips, pace := z.now()
	if pace.down {
		return
	}
	answer := new(dns.Msg).SetReply(query)
	answer.Authoritative = true
	if q := query.Question[0]; q.Name != z.name || len(ips) == 0 {
		answer.Rcode = dns.RcodeNameError
	} else if q.Qtype == dns.TypeA {
		for _, ip := range ips {
			answer.Answer = append(answer.Answer, &dns.A{Hdr: dns.RR_Header{Name: q.Name, Rrtype: q.Qtype, Class: q.Qclass}, A: net.ParseIP(ip)})
		}
	}
	time.Sleep(pace.delay)
	_ = w.WriteMsg(answer) // the asker may be gone
}

package node_test

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ralock/ralock/internal/testcluster"
	"github.com/ralock/ralock/internal/testcluster/launch"
)

// proxies stand between the nodes of a cluster.
type proxies struct {
	lag    atomic.Int64 // delays what passes
	frozen atomic.Bool  // nothing passes
	open   sync.Map     // of net.Conn
}

// proxyLinks restarts each node behind a proxy, and on a new port: a peer that
// remembers the old one would go round the proxy.
func proxyLinks(t *testing.T, c *testcluster.Cluster) *proxies {
	p := &proxies{}
	for i := range c.Nodes {
		proxy, address := must(net.Listen("tcp", "127.0.0.1:0")), launch.FreeAddress()
		t.Cleanup(func() { proxy.Close() })
		go func() {
			for near, err := proxy.Accept(); err == nil; near, err = proxy.Accept() {
				if far, err := net.Dial("tcp", address); err != nil {
					near.Close()
				} else {
					go p.pass(near, far)
					go p.pass(far, near)
				}
			}
		}()
		c.Configs[i].Bind, c.Configs[i].Advertise, c.Configs[i].Join = address, proxy.Addr().String(), nil
		c.Restart(i)
		c.Await(len(c.Nodes))
	}
	t.Cleanup(func() {
		p.lag.Store(0)
		p.frozen.Store(false)
	})
	return p
}

func (p *proxies) pass(to, from net.Conn) {
	p.open.Store(to, nil)
	defer p.open.Delete(to)
	defer to.Close()
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		time.Sleep(time.Duration(p.lag.Load()))
		for p.frozen.Load() {
			time.Sleep(10 * time.Millisecond)
		}
		if _, unsent := to.Write(buffer[:n]); err != nil || unsent != nil {
			return
		}
	}
}

// cut ends every connection, and loses what is on its way.
func (p *proxies) cut() {
	for conn := range p.open.Range {
		conn.(net.Conn).Close()
	}
}

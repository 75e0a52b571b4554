package main

import (
	"fmt"
	"net/netip"
	"os"
	"time"
)

// Not every kernel has netem. So to delay packets, each host routes them to a tun
// device, and the suite hands them to the addressee's device a while later.

type packet struct {
	data []byte
	due  time.Duration
}

// delay holds up every packet between hosts, in each direction, until end is called.
func (c *cluster) delay(by time.Duration) (end func()) {
	devices := map[netip.Addr]*os.File{}
	for _, h := range c.hosts {
		name := "lag" + h.port()
		device, err := openTun(name)
		c.must(err)
		devices[netip.MustParseAddr(h.address())] = device
		c.command("ip link set " + name + " netns " + h.port())
		c.command("ip -n " + h.port() + " link set " + name + " up")
	}
	for _, device := range devices {
		inFlight := make(chan packet, 4096) // beyond that the device drops them, as a full link does
		go func() {
			defer close(inFlight)
			for {
				data := make([]byte, 1500)
				size, err := device.Read(data)
				if err != nil {
					return
				}
				inFlight <- packet{data[:size], now() + by}
			}
		}()
		go func() {
			for p := range inFlight {
				time.Sleep(p.due - now())
				if to := devices[p.destination()]; to != nil {
					_, _ = to.Write(p.data)
				}
			}
		}()
	}
	for _, h := range c.hosts { // the hosts are in the lower half of the subnet, and the bridge is not
		c.command(fmt.Sprintf("ip -n %s route add 10.77.%d.0/25 dev lag%[1]s src %[3]s", h.port(), c.id, h.address()))
	}
	return func() {
		for _, device := range devices {
			device.Close() // which removes it, and its route
		}
	}
}

// destination is zero unless the packet is IPv4.
func (p packet) destination() netip.Addr {
	if len(p.data) < 20 || p.data[0]>>4 != 4 {
		return netip.Addr{}
	}
	return netip.AddrFrom4([4]byte(p.data[16:20]))
}

package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestSigtermWaitsForHolders(t *testing.T) {
	_, agents := startCluster(t, 3, longLease)
	n1, n2 := agents[0], agents[1]
	holder, release := n1.hold("db")
	n1.signal(syscall.SIGTERM)
	eventually(t, "n1 drains", func() bool { return n1.do("status").code != 0 })
	n2.do("run", "-n", "db", "true").expect(t, 1)
	release()
	holder.wait().expect(t, 0)
	n1.wait().expect(t, 0)
	n2.sees("n1:down n2:active n3:active")
	n2.do("run", "-n", "db", "true").expect(t, 0)

	for line := range strings.Lines(n1.output()) {
		var entry struct{ Level, Time, Message string }
		if err := json.Unmarshal([]byte(line), &entry); err != nil || entry.Level == "" || entry.Time == "" || entry.Message == "" {
			t.Errorf("not a JSON log line: %s", line)
		}
	}
}

func TestDrainIsCutShort(t *testing.T) {
	a := newCluster(t).agent("n1").found(longLease)
	holder, _ := a.start("--drain-timeout", "0.1").ready().hold("a")
	a.stop()
	holder.wait().expect(t, 75)

	holder, _ = a.start("--drain-timeout", "1h").ready().hold("b")
	a.signal(syscall.SIGTERM)
	a.logs("a second signal")
	a.stop()
	holder.wait().expect(t, 75)
}

func get(url string) (code int, page string) {
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}).Get(url)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body) // a short page fails the caller's check
	return response.StatusCode, string(body)
}

func TestLateSponsorAndReadiness(t *testing.T) {
	c := newCluster(t)
	systemd, err := net.ListenPacket("unixgram", c.path("notify"))
	must(t, err)
	defer systemd.Close()
	must(t, systemd.SetDeadline(time.Now().Add(2*patience)))
	notified := func(want string) {
		t.Helper()
		message := make([]byte, 256)
		n, _, err := systemd.ReadFrom(message)
		if err != nil || !strings.HasPrefix(string(message[:n]), want) {
			t.Fatalf("systemd got %q, %v; want %s", message[:n], err, want)
		}
	}

	n1, n2, pages := c.agent("n1").found(longLease), c.agent("n2"), "127.0.0.1:"+freePort()
	everyone := n1.address + "," + n2.address
	n2.env = []string{"NOTIFY_SOCKET=" + c.path("notify"), "RALOCK_HTTP=" + pages}
	n2.start("--join", everyone).logs("refused")
	n2.logs("cannot join through a sponsor")
	n2.do("status").expect(t, 69, n1.address)
	if code, page := get("http://" + pages + "/healthz"); code != http.StatusServiceUnavailable {
		t.Errorf("/healthz before joining: %d %s", code, page)
	}

	n1.start("--join", everyone)
	notified("READY=1")
	n2.takesLock()
	if code, page := get("http://" + pages + "/healthz"); code != http.StatusOK {
		t.Errorf("/healthz after joining: %d %s", code, page)
	}
	eventually(t, "the lock shows in /metrics", func() bool {
		_, page := get("http://" + pages + "/metrics")
		return strings.Contains(page, "ralock_hold_seconds_count 1\n") && strings.Contains(page, "ralock_members_active 2\n")
	})
	n2.stop()
	notified("STOPPING=1")
}

func TestHostNamesAndIPv6(t *testing.T) {
	for _, host := range []string{"localhost", "::1"} {
		t.Run(host, func(t *testing.T) {
			l, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
			if err != nil {
				t.Skip(err)
			}
			l.Close()
			c := newCluster(t)
			n1, n2 := c.agent("n1").found(longLease), c.agent("n2")
			n1.address, n2.address = net.JoinHostPort(host, freePort()), net.JoinHostPort(host, freePort())
			settle(n1.start(), n2.start("--join", n1.address, "--advertise", n2.address))
			n1.takesLock()
			n2.takesLock()
		})
	}
}

func TestRunningOutOfDescriptors(t *testing.T) {
	const limit = 48
	c, agents := startCluster(t, 2, longLease)
	n3 := c.agent("n3")
	n3.wrapper = []string{"sh", "-c", fmt.Sprintf(`ulimit -n %d && exec "$@"`, limit), "sh"}
	settle(agents[0], agents[1], n3.join(agents[0]))
	holder, release := n3.hold("db")

	var idle []net.Conn
	for range limit {
		for network, address := range map[string]string{"unix": n3.socket, "tcp": n3.address} {
			conn, err := net.Dial(network, address)
			must(t, err)
			idle = append(idle, conn)
		}
	}
	n3.logs("too many open files")
	agents[0].takesLock() // n3 still answers its peers
	for _, conn := range idle {
		conn.Close()
	}

	n3.ready().takesLock()
	release()
	holder.wait().expect(t, 0)
	c.agent("n4").join(n3).ready()
}

//go:build linux

package lab

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
)

const nodeName = "node1"

// For names and subnets that tests do not share.
var bridges, links atomic.Int32

// cluster is one test's Kubernetes.
type cluster struct {
	t         *testing.T
	dir, logs string
	image     image
	secrets   map[string]secret

	bridge      string
	subnet      int
	lastAddress int
	dns         *zone

	service, set object
	members      []*pod
}

type secret struct {
	file string
	text []byte
}

func newCluster(t *testing.T) *cluster {
	if os.Getenv("LAB_IMAGE") == "" {
		t.Skip("run scripts/kubernetes.sh pods")
	}
	t.Parallel()
	c := &cluster{
		t: t, dir: t.TempDir(), logs: filepath.Join(os.Getenv("LAB_LOGS"), t.Name()), image: unpack(t, os.Getenv("LAB_IMAGE")),
		subnet: int(bridges.Add(1)), lastAddress: 1,
		service: manifest(t, "members.yaml", "Service"), set: manifest(t, "members.yaml", "StatefulSet"),
	}
	if !c.service.Spec.PublishNotReadyAddresses || c.set.Spec.PodManagementPolicy != "Parallel" {
		t.Fatal("the lab starts and publishes members that are not ready, and the manifest would not")
	}
	c.members = make([]*pod, c.set.Spec.Replicas)
	must(t, os.MkdirAll(c.logs, 0o755))

	c.bridge = fmt.Sprint("bridge", c.subnet)
	host(t, "ip", "link", "add", c.bridge, "address", fmt.Sprintf("02:00:00:00:%02x:01", c.subnet), "up", "type", "bridge")
	host(t, "ip", "address", "add", c.address(1)+"/16", "dev", c.bridge)
	c.dns = serveZone(t, c.address(1), c.service.Metadata.Name+"."+c.service.Metadata.Namespace+".svc.cluster.local.")

	ralock := filepath.Join(c.image.root, "usr/bin/ralock")
	key := host(t, ralock, "keygen")
	clientKey := func(name string) secret {
		return secret{"client.key", host(t, ralock, "keygen", "--client", name, "--key-file", c.file(string(key)))}
	}
	c.secrets = map[string]secret{"cluster-key": {"cluster.key", key}, "client-key": clientKey("nodes"), "report-key": clientKey("report")}

	return c
}

func (c *cluster) address(number int) string { return fmt.Sprintf("10.%d.0.%d", c.subnet, number) }

func (c *cluster) newAddress() string {
	c.lastAddress++
	return c.address(c.lastAddress)
}

func (c *cluster) file(text string) string {
	path := filepath.Join(c.t.TempDir(), "file")
	must(c.t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func (c *cluster) claimOf(pod string) string { return filepath.Join(c.dir, "data-"+pod) }

func (c *cluster) startMember(i int, ip string) *pod {
	p := c.startPod(fmt.Sprintf("%s-%d", c.set.Metadata.Name, i), c.set.Metadata.Namespace, ip, c.set.Spec.Template.Spec)
	p.unlist = c.dns.publish(ip)
	c.members[i] = p
	return p
}

func (c *cluster) startClientAgent() *pod {
	set := manifest(c.t, "client-agents.yaml", "DaemonSet")
	return c.startPod(set.Metadata.Name, set.Metadata.Namespace, c.newAddress(), set.Spec.Template.Spec)
}

func (c *cluster) jobSpec() podSpec {
	return manifest(c.t, "cronjob.yaml", "CronJob").Spec.JobTemplate.Spec.Template.Spec
}

func (c *cluster) startCronJob() *pod {
	return c.startPod("report", "default", c.newAddress(), c.jobSpec())
}

// startSocketUser starts a pod that takes a lock through its node's client agent, as docs/kubernetes.md shows.
func (c *cluster) startSocketUser(name, lock string) *pod {
	spec := c.jobSpec()
	spec.SecurityContext.RunAsUser, spec.SecurityContext.RunAsGroup = new(1000), new(1000)
	spec.Volumes = []volume{{Name: "ralock", HostPath: &struct{ Path string }{"/run/ralock"}}}
	spec.Containers[0].VolumeMounts = []volumeMount{{"ralock", "/run/ralock", true}}
	spec.Containers[0].Command = []string{"ralock", "run", lock, "--", reportPath}
	return c.startPod(name, "default", c.newAddress(), spec)
}

// ralock runs a command in a member's pod, and expects success.
func (c *cluster) ralock(member int, args ...string) []byte {
	c.t.Helper()
	out, err := c.members[member].exec(c.t.Context(), append([]string{"ralock"}, args...)...).CombinedOutput()
	if err != nil {
		c.t.Fatalf("ralock %q: %v: %s", args, err, out)
	}
	return bytes.TrimSpace(out)
}

type status struct {
	Cluster         string
	Members, Active int
	Held, Waiting   int
	Lease           float64 `json:"lease_seconds"`
}

func (c *cluster) statusOf(member int) (s status) {
	must(c.t, json.Unmarshal(c.ralock(member, "status", "--json"), &s))
	return s
}

// awaitWhole waits until all members are ready, and each has just the others as
// its active peers. It returns the id of their cluster.
func (c *cluster) awaitWhole() (id string) {
	c.t.Helper()
	for _, p := range c.members {
		var status status
		p.awaitLiving("has all members", func() bool {
			if !p.ready.Load() {
				return false
			}
			out, err := p.exec(c.t.Context(), "ralock", "status", "--json").Output()
			return err == nil && json.Unmarshal(out, &status) == nil && status.Members == len(c.members) && status.Active == len(c.members)
		})
		if id != "" && status.Cluster != id {
			c.t.Fatalf("there are two clusters, %s and %s", id, status.Cluster)
		}
		id = status.Cluster
	}
	return id
}

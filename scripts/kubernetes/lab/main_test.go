//go:build linux

// Package lab runs the manifests' pods without Kubernetes: their command lines, users,
// volumes and probes, on the image's own files, each in namespaces of its own. The tests
// stand in for the controllers, the kubelet and DNS. scripts/kubernetes.sh starts them.
//
//	bridge 10.N.0.1, one for each test, with its DNS server and HTTP probes
//	  ├── ralock-0, ralock-1, ralock-2     members.yaml
//	  ├── ralock-client                    client-agents.yaml
//	  └── jobs                             cronjob.yaml, and users of the node's socket
package lab

import (
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"testing"
	"time"
)

const (
	reportPath    = "/usr/local/bin/report"
	reportStarted = "the report has started"
)

// TestMain lets the test binary play two more parts.
func TestMain(m *testing.M) {
	switch os.Args[0] {
	case runtimeName:
		log.Fatal(becomeProcess(os.Args[1]))
	case reportPath: // a job that works until its input ends
		fmt.Println(reportStarted)
		_, _ = io.Copy(io.Discard, os.Stdin)
	default:
		m.Run()
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// host runs a command outside any pod.
func host(t *testing.T, args ...string) []byte {
	t.Helper()
	command := exec.Command(args[0], args[1:]...)
	command.Stderr = os.Stderr
	out, err := command.Output()
	if err != nil {
		t.Fatalf("%q: %v", args, err)
	}
	return out
}

func await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	start := time.Now()
	for !condition() {
		if t.Failed() || time.Since(start) > 150*time.Second {
			t.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(200 * time.Millisecond)
	}
	if waited := time.Since(start); waited > time.Second {
		t.Logf("%s, after %.1f s", what, waited.Seconds())
	}
}

//go:build linux

package lab

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// pod is a running pod of one container.
type pod struct {
	*cluster
	name, ip, link string
	spec           podSpec
	container      containerSpec
	process        process

	command *exec.Cmd
	input   io.Closer
	logPath string
	running context.Context // ends when the container does
	probes  sync.WaitGroup
	ready   atomic.Bool
	removed bool
	unlist  func() // from DNS
}

func (c *cluster) startPod(name, namespace, ip string, spec podSpec) *pod {
	t := c.t
	p := &pod{cluster: c, name: name, ip: ip, spec: spec, container: spec.Containers[0], unlist: func() {}}
	p.link = fmt.Sprint("pod", links.Add(1))
	p.logPath = filepath.Join(c.logs, name+"."+p.link)
	p.plugIn()
	p.process = p.describe(namespace)

	log, err := os.Create(p.logPath)
	must(t, err)
	defer log.Close()
	p.command = p.process.command(context.Background())
	p.command.Stdout, p.command.Stderr = log, log
	p.input, err = p.command.StdinPipe()
	must(t, err)
	must(t, p.command.Start())
	t.Logf("%s at %s: %s", name, ip, strings.Join(p.process.Args, " "))

	running, exited := context.WithCancel(context.Background())
	p.running = running
	go func() {
		_ = p.command.Wait() // status has the outcome
		exited()
	}()
	t.Cleanup(p.vanish)
	p.startProbes()
	return p
}

func (p *pod) plugIn() {
	host(p.t, "ip", "netns", "add", p.link)
	host(p.t, "ip", "link", "add", p.link, "up", "master", p.bridge, "type", "veth", "peer", "name", "eth0", "netns", p.link)
	host(p.t, "ip", "-n", p.link, "address", "add", p.ip+"/16", "dev", "eth0")
	host(p.t, "ip", "-n", p.link, "link", "set", "lo", "up")
	// With a hardware address that follows the IP address, no ARP entry goes stale.
	var subnet, number int
	_, err := fmt.Sscanf(p.ip, "10.%d.0.%d", &subnet, &number)
	must(p.t, err)
	host(p.t, "ip", "-n", p.link, "link", "set", "eth0", "address", fmt.Sprintf("02:00:00:00:%02x:%02x", subnet, number), "up")
}

// describe does the kubelet's part: it merges the manifest with the image.
func (p *pod) describe(namespace string) process {
	t, config, security := p.t, p.image.Config, p.spec.SecurityContext
	d := process{
		Hostname: p.name, Network: "/run/netns/" + p.link, Root: p.copyImage(),
		ReadOnly: p.container.SecurityContext.ReadOnlyRootFilesystem, Env: slices.Clone(config.Env),
	}
	_, err := fmt.Sscanf(config.User, "%d:%d", &d.UID, &d.GID)
	must(t, err)
	d.UID, d.GID = *cmp.Or(security.RunAsUser, &d.UID), *cmp.Or(security.RunAsGroup, &d.GID)
	if security.FSGroup != nil {
		d.Groups = []int{*security.FSGroup}
	}

	fields := map[string]string{"status.podIP": p.ip, "spec.nodeName": nodeName}
	var references []string
	for _, variable := range p.container.Env {
		value := cmp.Or(variable.Value, fields[variable.ValueFrom.FieldRef.FieldPath])
		d.Env = append(d.Env, variable.Name+"="+value)
		references = append(references, "$("+variable.Name+")", value)
	}
	command := p.container.Command
	if command == nil {
		command = config.Entrypoint
	}
	for _, arg := range slices.Concat(command, p.container.Args) {
		d.Args = append(d.Args, strings.NewReplacer(references...).Replace(arg))
	}

	resolver := fmt.Sprintf("search %s.svc.cluster.local svc.cluster.local cluster.local\nnameserver %s\noptions ndots:5\n", namespace, p.address(1))
	d.Mounts = []mount{
		{From: "/dev/null", To: "/dev/null"},
		{From: p.file(resolver), To: "/etc/resolv.conf"},
		{From: p.file("127.0.0.1 localhost\n" + p.ip + " " + p.name + "\n"), To: "/etc/hosts"},
	}
	for _, m := range p.container.VolumeMounts {
		d.Mounts = append(d.Mounts, mount{p.volume(m.Name), m.MountPath, m.ReadOnly})
	}
	return d
}

// copyImage adds the job's program, unless the image is ralock's own.
func (p *pod) copyImage() string {
	root := filepath.Join(p.t.TempDir(), "root")
	host(p.t, "cp", "-al", p.image.root, root)
	if p.container.Image != "ralock" {
		self, err := os.Executable()
		must(p.t, err)
		host(p.t, "install", "-D", self, filepath.Join(root, reportPath))
	}
	return root
}

// volume returns a volume's directory, with the owners and modes that the kubelet gives it.
func (p *pod) volume(name string) string {
	t, dir, access := p.t, p.t.TempDir(), "g+rwX"
	switch i := slices.IndexFunc(p.spec.Volumes, func(v volume) bool { return v.Name == name }); {
	case i < 0: // a claim, as ext4 leaves a new one
		dir = p.claimOf(p.name)
		must(t, os.MkdirAll(dir, 0o755))
		must(t, os.MkdirAll(filepath.Join(dir, "lost+found"), 0o700))
	case p.spec.Volumes[i].HostPath != nil:
		dir = filepath.Join(p.dir, nodeName, p.spec.Volumes[i].HostPath.Path)
		must(t, os.MkdirAll(dir, 0o755))
		return dir
	case p.spec.Volumes[i].Secret != nil:
		source := p.spec.Volumes[i].Secret
		secret := p.secrets[source.SecretName]
		must(t, os.Mkdir(filepath.Join(dir, "..data"), 0o755))
		must(t, os.WriteFile(filepath.Join(dir, "..data", secret.file), secret.text, source.DefaultMode))
		must(t, os.Symlink(filepath.Join("..data", secret.file), filepath.Join(dir, secret.file)))
		must(t, os.Chmod(dir, 0o777|os.ModeSticky))
		access = "g+rX"
	default:
		must(t, os.Chmod(dir, 0o777))
	}
	if group := p.spec.SecurityContext.FSGroup; group != nil {
		host(t, "chgrp", "-R", strconv.Itoa(*group), dir)
		host(t, "chmod", "-R", access, dir)
		host(t, "chmod", "g+s", dir)
	}
	return dir
}

// startProbes fails the test where the kubelet would kill the container.
func (p *pod) startProbes() {
	p.follow(p.container.ReadinessProbe, p.ready.Store)
	p.follow(p.container.LivenessProbe, func(alive bool) {
		if !alive {
			p.t.Errorf("%s failed its liveness probe", p.name)
		}
	})
}

func (p *pod) follow(pr *probe, report func(passing bool)) {
	if pr == nil {
		return
	}
	p.probes.Go(func() {
		for failures := 0; p.running.Err() == nil; {
			failures++
			if p.passes(pr) {
				failures = 0
				report(true)
			} else if failures >= cmp.Or(pr.FailureThreshold, 3) {
				report(false)
			}
			select {
			case <-time.After(seconds(pr.PeriodSeconds)):
			case <-p.running.Done():
			}
		}
	})
}

func (p *pod) passes(pr *probe) bool {
	ctx, cancel := context.WithTimeout(p.running, seconds(pr.TimeoutSeconds))
	defer cancel()
	if pr.Exec != nil {
		return p.exec(ctx, pr.Exec.Command...).Run() == nil
	}
	var url string
	for _, port := range p.container.Ports {
		if port.Name == pr.HTTPGet.Port {
			url = fmt.Sprintf("http://%s:%d%s", p.ip, port.ContainerPort, pr.HTTPGet.Path)
		}
	}
	request, err := http.NewRequestWithContext(ctx, "GET", url, nil)
	if err != nil {
		return false
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode < 400
}

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }

// exec is `kubectl exec`.
func (p *pod) exec(ctx context.Context, args ...string) *exec.Cmd {
	inside := p.process
	inside.Args, inside.Inside = args, p.command.Process.Pid
	return inside.command(ctx)
}

// delete is `kubectl delete pod`. It returns the container's exit status.
func (p *pod) delete() int {
	must(p.t, p.command.Process.Signal(syscall.SIGTERM))
	return p.awaitStop()
}

func (p *pod) awaitStop() int {
	start := time.Now()
	select {
	case <-p.running.Done():
		p.t.Logf("%s stopped, after %.1f s", p.name, time.Since(start).Seconds())
	case <-time.After(seconds(cmp.Or(p.spec.TerminationGracePeriodSeconds, 30))):
		p.t.Errorf("%s outlasted its grace period", p.name)
	}
	p.vanish()
	return p.command.ProcessState.ExitCode()
}

// vanish is the death of a pod's node: not even a reset reaches its peers.
func (p *pod) vanish() {
	if p.removed {
		return
	}
	p.removed = true
	host(p.t, "ip", "link", "delete", p.link)
	_ = p.command.Process.Kill() // it may be over already
	<-p.running.Done()
	p.probes.Wait()
	host(p.t, "ip", "netns", "delete", p.link)
	p.unlist()
}

func (p *pod) hasExited() bool { return p.running.Err() != nil }

func (p *pod) status() int {
	await(p.t, p.name+" has exited", p.hasExited)
	return p.command.ProcessState.ExitCode()
}

func (p *pod) log() string {
	text, err := os.ReadFile(p.logPath)
	must(p.t, err)
	return string(text)
}

// awaitLiving waits for a condition, and fails if the pod exits first.
func (p *pod) awaitLiving(what string, condition func() bool) {
	p.t.Helper()
	await(p.t, p.name+" "+what, func() bool {
		if p.hasExited() {
			p.t.Errorf("%s exited with %d:\n%s", p.name, p.command.ProcessState.ExitCode(), p.log())
			return false
		}
		return condition()
	})
}

func (p *pod) awaitReady() { p.awaitLiving("is ready", p.ready.Load) }

func (p *pod) hasWorked() bool { return strings.Contains(p.log(), reportStarted) }

func (p *pod) awaitWork() { p.awaitLiving("is at work", p.hasWorked) }

// finish lets a job's command end, and expects success.
func (p *pod) finish() {
	p.t.Helper()
	p.input.Close()
	if status := p.status(); status != 0 {
		p.t.Fatalf("%s exited with %d:\n%s", p.name, status, p.log())
	}
}

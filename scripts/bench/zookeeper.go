package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/ralock/ralock/internal/bench"
	"github.com/ralock/ralock/internal/testcluster/launch"
)

var zooKeeper = &system{
	key: "zookeeper", title: "ZooKeeper", tolerant: true, led: true,
	warmUp: 12, // for the JVM's compiler
	start:  startZooKeeper, connect: oneEach(dialZooKeeper),
}

func startZooKeeper(l *lab) (*deployment, error) {
	classes := os.Getenv("ZOOKEEPER_CLASSPATH")
	if classes == "" {
		classes = "/usr/share/java/zookeeper.jar"
		if _, err := os.Stat(classes); err != nil {
			return nil, notInstalled(classes)
		}
	}
	d := &deployment{addresses: freeAddresses(hosts)}
	common := "tickTime=2000\ninitLimit=10\nsyncLimit=5\nforceSync=no\nmaxClientCnxns=0\nadmin.enableServer=false\n"
	for i := range hosts {
		common += fmt.Sprintf("server.%d=%s:%s\n", i+1, launch.FreeAddress(), portOf(launch.FreeAddress()))
	}
	for i, address := range d.addresses {
		dir := filepath.Join(l.memory, fmt.Sprint("zookeeper", i))
		file := filepath.Join(dir, "zoo.cfg")
		config := fmt.Sprintf("%sdataDir=%s\nclientPortAddress=%s\nclientPort=%s\n", common, dir, loopback, portOf(address))
		err := cmp.Or(
			os.Mkdir(dir, 0o700),
			os.WriteFile(filepath.Join(dir, "myid"), []byte(strconv.Itoa(i+1)), 0o600),
			os.WriteFile(file, []byte(config), 0o600),
			d.startServer(l, l.command("java", "-Xmx1g", "-XX:+UseParallelGC", "-XX:-UsePerfData", "-cp", classes,
				"org.apache.zookeeper.server.quorum.QuorumPeerMain", file)))
		if err != nil {
			return nil, err
		}
	}
	leader := 0
	for i, address := range d.addresses {
		err := d.servers[i].Await(l.ctx, func(context.Context) error {
			state, err := zooKeeperState(address)
			if err != nil || !strings.Contains(state, "Mode: ") {
				return cmp.Or(err, errors.New("ZooKeeper has no leader"))
			}
			if strings.Contains(state, "Mode: leader") {
				leader, d.version = i, versionPattern.FindString(state)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	d.putFirst(leader)
	return d, nil
}

// zooKeeperState asks directly, since zk.FLWSrvr cannot parse Debian's version.
func zooKeeperState(address string) (string, error) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(2 * time.Second))
	fmt.Fprint(conn, "srvr") // the read reports a failure
	state, err := io.ReadAll(conn)
	return string(state), err
}

type zooKeeperClient struct {
	conn *zk.Conn
	held *zk.Lock
}

func dialZooKeeper(_ context.Context, s site) (bench.Client, error) {
	conn, _, err := zk.Connect([]string{s.nearest()}, 30*time.Second, zk.WithLogInfo(false))
	if err == nil {
		_, _, err = conn.Exists("/") // waits for the session
	}
	return &zooKeeperClient{conn: conn}, err
}

func (c *zooKeeperClient) Lock(_ context.Context, name string) error {
	c.held = zk.NewLock(c.conn, "/"+name, zk.WorldACL(zk.PermAll))
	return c.held.Lock()
}

func (c *zooKeeperClient) Unlock() error { return c.held.Unlock() }

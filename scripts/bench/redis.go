package main

import (
	"context"
	cryptorand "crypto/rand"
	"errors"
	"math"
	"math/rand/v2"
	"time"

	"github.com/go-redsync/redsync/v4"
	pools "github.com/go-redsync/redsync/v4/redis"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/ralock/ralock/internal/bench"
)

var (
	redlock  = &system{key: "redlock", title: "Redlock", tolerant: true, start: startRedis(hosts), connect: oneEach(dialRedlock())}
	oneRedis = &system{key: "redis", title: "One Redis", start: startRedis(1), connect: oneEach(dialRedis)}
)

const redisExpiry = 8 * time.Second // redsync's default

// redisRetry is far below redsync's default of 50 to 250 ms, with which one
// client keeps the lock while the others sleep.
func redisRetry(int) time.Duration { return 100*time.Microsecond + rand.N(900*time.Microsecond) }

func startRedis(servers int) func(*lab) (*deployment, error) {
	return func(l *lab) (*deployment, error) {
		version, err := l.version("redis-server")
		if err != nil {
			return nil, err
		}
		if servers > 1 {
			version = "on Redis " + version
		}
		logging.Disable() // of each dial that comes too early
		d := &deployment{version: version, addresses: freeAddresses(servers)}
		for i, address := range d.addresses {
			cmd := l.command("redis-server", "--bind", loopback, "--port", portOf(address), "--dir", l.memory, "--save", "", "--appendonly", "no")
			if err := d.startServer(l, cmd); err != nil {
				return nil, err
			}
			err := d.servers[i].Await(l.ctx, func(ctx context.Context) error {
				c := newRedisClient(address)
				defer c.Close()
				return c.Ping(ctx).Err()
			})
			if err != nil {
				return nil, err
			}
		}
		return d, nil
	}
}

// newRedisClient returns a client that gives up on a dead server at once,
// which lets Redlock go on with the others.
func newRedisClient(address string) *redis.Client {
	return redis.NewClient(&redis.Options{Addr: address, Protocol: 2, MaxRetries: -1, DialerRetries: 1})
}

type redlockClient struct {
	locks   *redsync.Redsync
	options []redsync.Option
	held    *redsync.Mutex
}

func dialRedlock(options ...redsync.Option) func(context.Context, site) (bench.Client, error) {
	options = append(options, redsync.WithExpiry(redisExpiry), redsync.WithTries(math.MaxInt), redsync.WithRetryDelayFunc(redisRetry))
	return func(_ context.Context, s site) (bench.Client, error) {
		var servers []pools.Pool
		for _, address := range s.Addresses {
			servers = append(servers, goredis.NewPool(newRedisClient(address)))
		}
		return &redlockClient{locks: redsync.New(servers...), options: options}, nil
	}
}

func (c *redlockClient) Lock(ctx context.Context, name string) error {
	c.held = c.locks.NewMutex(name, c.options...)
	return c.held.LockContext(ctx)
}

func (c *redlockClient) Unlock() error {
	_, err := c.held.Unlock()
	return err
}

// redisClient is the usual lock on one Redis, without the cost of Redlock's goroutines.
type redisClient struct {
	server      *redis.Client
	owner, held string
}

var redisRelease = redis.NewScript(`if redis.call("GET", KEYS[1]) == ARGV[1] then return redis.call("DEL", KEYS[1]) end return 0`)

func dialRedis(_ context.Context, s site) (bench.Client, error) {
	return &redisClient{server: newRedisClient(s.nearest()), owner: cryptorand.Text()}, nil
}

func (c *redisClient) Lock(ctx context.Context, name string) error {
	c.held = name
	for try := 0; ; try++ {
		if won, err := c.server.SetNX(ctx, name, c.owner, redisExpiry).Result(); won || err != nil {
			return err
		}
		time.Sleep(redisRetry(try))
	}
}

func (c *redisClient) Unlock() error {
	deleted, err := redisRelease.Run(context.Background(), c.server, []string{c.held}, c.owner).Int()
	if err == nil && deleted == 0 {
		return errors.New("the lock had expired")
	}
	return err
}

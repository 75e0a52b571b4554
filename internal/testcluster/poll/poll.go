// Package poll waits for conditions, in tests and benchmarks. It imports nothing
// of ralock, so the tests of any package can use it.
package poll

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Patience is how long anything may take on a busy machine before it counts as stuck.
const Patience = time.Minute

// Until repeats check until it succeeds or ctx ends. A ctx without a deadline
// gets one of [Patience].
func Until(ctx context.Context, check func(context.Context) error) error {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, Patience)
		defer cancel()
	}
	began := time.Now()
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		// The pauses start short enough to time an agent's start.
		pause := min(time.Millisecond+time.Since(began)/25, 20*time.Millisecond)
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", err, context.Cause(ctx))
		case <-time.After(pause):
		}
	}
}

// T is the part of testing.TB that Eventually needs.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
}

// Eventually fails the test unless met returns true within [Patience].
func Eventually(t T, what string, met func() bool) {
	t.Helper()
	err := Until(context.Background(), func(context.Context) error {
		if !met() {
			return errors.New(what)
		}
		return nil
	})
	if err != nil {
		t.Fatalf("gave up waiting: %s", what)
	}
}

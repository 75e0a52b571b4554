// Package boottime reads the clock that leases are measured on.
package boottime

import (
	"time"

	"github.com/ralock/ralock/internal/clock"
)

// Until returns the time left before t.
func Until(t clock.Time) time.Duration { return t.Sub(Now()) }

// Package clock reads the clock that leases are measured on.
package clock

import "time"

// Time is a reading of one machine's lease clock. Readings from different
// machines cannot be compared.
type Time int64

// Never is later than any reading.
const Never Time = 1<<63 - 1

func (t Time) Add(d time.Duration) Time { return t + Time(d) }
func (t Time) Sub(u Time) time.Duration { return time.Duration(t - u) }

// Until returns the time left before t.
func Until(t Time) time.Duration { return t.Sub(Now()) }

// Package clock is the time that leases are measured in. Package boottime reads it.
package clock

import "time"

// Time is a reading of one machine's lease clock. Readings from different
// machines cannot be compared.
type Time int64

// Never is later than any reading.
const Never Time = 1<<63 - 1

func (t Time) Add(d time.Duration) Time { return t + Time(d) }
func (t Time) Sub(u Time) time.Duration { return time.Duration(t - u) }

// Package period numbers the periods of "run --once-per".
package period

import "time"

// monday is the last Monday before the Unix epoch, in seconds.
const monday = -3 * 24 * 60 * 60

// Number returns which period of a length holds the time t.
//
// Periods of up to an hour follow UTC, since the local clock repeats an hour when
// summer time ends, and the jobs in it would be skipped. Longer ones follow the wall
// clock of t's zone, since a daily job would otherwise move across the edge of a
// period when summer time starts or ends. They count from a Monday at midnight.
func Number(t time.Time, length time.Duration) uint64 {
	if length > time.Hour {
		_, offset := t.Zone()
		t = t.Add(time.Duration(offset-monday) * time.Second)
	}
	return uint64(max(0, t.Sub(time.Unix(0, 0))) / length)
}

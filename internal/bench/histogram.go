package bench

import (
	"math"
	"math/bits"
	"time"
)

// histogram counts durations to within 1%. Unlike a library's, it has no
// pointers, so it can live in memory that processes share.
type histogram [(octaves + 1) << precision]uint64

const (
	precision = 6  // each doubling has 2^precision buckets
	octaves   = 34 // which reaches 18 minutes
)

func (h *histogram) add(d time.Duration) {
	n := uint64(min(max(d, 1), 1<<(octaves+precision)-1))
	shift := max(bits.Len64(n)-precision-1, 0)
	h[uint64(shift)<<precision+n>>shift]++
}

func (h *histogram) merge(other *histogram) {
	for i, n := range other {
		h[i] += n
	}
}

func (h *histogram) count() (total uint64) {
	for _, n := range h {
		total += n
	}
	return total
}

// quantile returns the middle of the bucket that holds quantile q, or 0 if h is empty.
func (h *histogram) quantile(q float64) time.Duration {
	rank := uint64(math.Ceil(q * float64(h.count())))
	i := 0
	for ; h[i] < rank; i++ {
		rank -= h[i]
	}
	shift := max(i>>precision-1, 0)
	return time.Duration(i-shift<<precision)<<shift + 1<<shift/2
}

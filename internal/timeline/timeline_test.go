package timeline

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestEventsComeByTimeAndThenAsPushed(t *testing.T) {
	type event struct {
		at     time.Duration
		number int
	}
	var queue Queue[int]
	var want []event
	random := rand.New(rand.NewPCG(1, 0))
	for number := 0; number < 2000 || len(want) > 0; number++ {
		if number < 2000 && (len(want) == 0 || random.IntN(5) < 3) {
			e := event{time.Duration(random.IntN(20)), number}
			queue.Push(e.at, e.number)
			want = append(want, e)
			slices.SortStableFunc(want, func(a, b event) int { return int(a.at - b.at) })
			continue
		}
		if queue.Empty() || !queue.Due(want[0].at) || queue.Due(want[0].at-1) {
			t.Fatalf("the first event is not due at %v", want[0].at)
		}
		if at, got := queue.Pop(); (event{at, got}) != want[0] {
			t.Fatalf("got event %d at %v, want %+v", got, at, want[0])
		}
		want = want[1:]
	}
	if !queue.Empty() || queue.Due(time.Hour) {
		t.Error("events are left")
	}
}

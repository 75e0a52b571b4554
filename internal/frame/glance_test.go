package frame

import (
	"errors"
	"io"
	"os"
	"testing"
	"time"
)

func TestAGlanceEndsWithBytesTheEndOrADeadline(t *testing.T) {
	near, far := socketPair(t)
	read := func() (int, error) {
		near.Expect(time.Minute)
		return near.Read(make([]byte, 8))
	}
	time.AfterFunc(time.Millisecond, func() { _, _ = far.Write([]byte("x")) })
	if n, err := read(); n != 1 || err != nil {
		t.Errorf("got %d and %v", n, err)
	}
	_ = near.SetReadDeadline(time.Now().Add(time.Millisecond))
	if _, err := read(); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %v", err)
	}
	_ = near.SetReadDeadline(time.Time{})
	far.Close()
	if _, err := read(); err != io.EOF {
		t.Errorf("got %v", err)
	}
}

func TestAReadWaitsOnAfterAGlanceInVain(t *testing.T) {
	near, far := socketPair(t)
	time.AfterFunc(time.Millisecond, func() { _, _ = far.Write([]byte("x")) })
	near.Expect(time.Nanosecond)
	if n, err := near.Read(make([]byte, 8)); n != 1 || err != nil {
		t.Errorf("got %d and %v", n, err)
	}
}

func TestGlancesBecomeRareOnlyWhileInVain(t *testing.T) {
	var g glance
	glancesIn := func(reads int, finds bool) (glances int) {
		for range reads {
			looked := false
			g.plan(time.Nanosecond)
			g.take(func() bool { looked = true; return finds })
			if looked {
				glances++
			}
		}
		return glances
	}
	glancesIn(200, false)
	if got := glancesIn(640, false); got != 10 {
		t.Errorf("%d of 640 reads took a glance in vain", got)
	}
	glancesIn(mostSkips+1, true)
	if got := glancesIn(100, true); got != 100 {
		t.Errorf("%d of 100 reads took a glance, once glances paid again", got)
	}
}

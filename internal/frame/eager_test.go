package frame

import (
	"io"
	"testing"
	"time"
)

func TestAnEagerReaderGetsQuickAndSlowBytesAndTheEnd(t *testing.T) {
	near, far := socketPair(t)
	const want = "quick, slow"
	go func() {
		for i := range want {
			time.Sleep(time.Duration(i/6) * time.Millisecond)
			_, _ = far.Write([]byte{want[i]})
		}
		far.Close()
	}()
	if got, err := io.ReadAll(Eager(near)); string(got) != want || err != nil {
		t.Errorf("got %q and %v", got, err)
	}
}

package frame

import (
	"bytes"
	"errors"
	"io"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"
)

type sample struct {
	small uint8
	text  string
}

func (s *sample) Fields(c *Codec) {
	Uint(c, &s.small)
	c.String(&s.text, MaxSize/2)
}

func TestFramesSurviveAnySplitting(t *testing.T) {
	want := []sample{{1, ""}, {255, strings.Repeat("x", MaxSize/2)}, {7, "é"}, {7, "é"}}
	var stream []byte
	for i := range want {
		stream = append(stream, Marshal(&want[i])...)
	}
	for _, src := range []io.Reader{bytes.NewReader(stream), iotest.OneByteReader(bytes.NewReader(stream)), iotest.DataErrReader(bytes.NewReader(stream))} {
		r, got := NewReader(src), sample{}
		for i := range want {
			if err := r.Read(&got); err != nil || got != want[i] {
				t.Fatalf("frame %d: %v", i, err)
			}
		}
		if err := r.Read(&got); err != io.EOF {
			t.Errorf("at the end: %v", err)
		}
	}
}

func TestMalformedFramesAreRefusedCheaply(t *testing.T) {
	for name, stream := range map[string]string{
		"too long":        "\xff\xff\xff\xff",
		"empty":           "\x00\x00\x00\x00",
		"overflow":        "\x00\x00\x00\x04\xcd\x01\x01\xa0",
		"negative":        "\x00\x00\x00\x02\xff\xa0",
		"nil number":      "\x00\x00\x00\x02\xc0\xa0",
		"nil text":        "\x00\x00\x00\x02\x01\xc0",
		"huge text":       "\x00\x00\x00\x06\x01\xdb\xff\xff\xff\xff",
		"array":           "\x00\x00\x00\x06\x01\xdd\xff\xff\xff\xff",
		"trailing bytes":  "\x00\x00\x00\x03\x01\xa0\x01",
		"missing a field": "\x00\x00\x00\x01\x01",
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := NewReader(strings.NewReader(stream)).Read(&sample{})
		runtime.ReadMemStats(&after)
		if cost := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, ErrMalformed) || cost > MaxSize {
			t.Errorf("%s: %v, for %d bytes", name, err, cost)
		}
	}
}

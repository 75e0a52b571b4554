package config

import (
	"testing"
	"time"
)

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "2.5": 2500 * time.Millisecond, "90s": 90 * time.Second, "1d": 24 * time.Hour,
		"1.5d": 36 * time.Hour, "1d12h30m": 36*time.Hour + 30*time.Minute, "366d": 366 * 24 * time.Hour,
	} {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("%q is %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "d", "-1d", "1d-1h", "1h1d", "1d1d", "1d5", "1day", "200000d", "-1s", "1..d"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("%q is %v", text, got)
		}
	}
}

func FuzzParseDuration(f *testing.F) {
	for _, text := range []string{"2.5", "90s", "1.5d", "1d12h30m", "106751d23h", "1d-1h"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, err := ParseDuration(text)
		if err != nil {
			return
		}
		if again, err := ParseDuration(d.String()); d < 0 || again != d || err != nil {
			t.Errorf("%q is %v, which comes back as %v, %v", text, d, again, err)
		}
		if withoutDays, err := time.ParseDuration(text); err == nil && withoutDays != d {
			t.Errorf("%q is %v, not %v", text, d, withoutDays)
		}
	})
}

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

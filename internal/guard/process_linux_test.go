package guard

import (
	"strings"
	"testing"
)

func TestProcessNameCannotPoseAsFields(t *testing.T) {
	got, ok := parseStat(7, "7 (a) Z 1 (b) T 42"+strings.Repeat(" 0", 17)+" 99"+strings.Repeat(" 0", 10)+" 6 0\n")
	if want := (process{pid: 7, parent: 42, born: 99, name: "a) Z 1 (b", stopped: true}); !ok || got != want {
		t.Errorf("got %+v, %v; want %+v", got, ok, want)
	}
	if _, ok := parseStat(7, ""); ok {
		t.Error("a process that has vanished was found")
	}
}

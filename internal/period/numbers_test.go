package period

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

// The Python client is tested with the same file.
func TestTheNumbersThatAllClientsShare(t *testing.T) {
	text, err := os.ReadFile("testdata/numbers.txt")
	if err != nil {
		t.Fatal(err)
	}
	for _, line := range strings.Split(strings.TrimSpace(string(text)), "\n")[1:] {
		var stamp, seconds string
		var want uint64
		_, err1 := fmt.Sscan(line, &stamp, &seconds, &want)
		at, err2 := time.Parse(time.RFC3339, stamp)
		length, err3 := time.ParseDuration(seconds + "s")
		if err := errors.Join(err1, err2, err3); err != nil {
			t.Fatal(err)
		}
		if got := Number(at, length); got != want {
			t.Errorf("%s: got %d", line, got)
		}
	}
}

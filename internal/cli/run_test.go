package cli

import (
	"strings"
	"testing"
)

func TestRunRefusesBadUsage(t *testing.T) {
	for line, want := range map[string]string{
		"":                         "a lock name",
		"a":                        "needs a command",
		"a --":                     "needs a command",
		"-n a -w5":                 "needs a command",
		"a -c echo hello":          "quotes",
		"--also b --limit 2 a cmd": "takes one name",
		"--also= a cmd":            "name is empty",
		"--label \x1b[2J a cmd":    "control character",
		strings.Repeat("--also b ", 65) + "a cmd": "at most 64",
		"--once-per 0 a cmd":                      "no period",
		"--once-per .5 a cmd":                     "from a second",
		"--once-per 1d -s a cmd":                  "alone",
		"--attempts 2 a cmd":                      "period",
		"--grace 400d a cmd":                      "a year",
		"-x 200":                                  "ralock run NAME -c",
		"-u 200":                                  "ralock run NAME -c",
		"--no a cmd":                              "--nonblock or --no-fork",
		"--hold-at a cmd":                         "--hold-at-least or --hold-at-most",
		"--nonsense a cmd":                        "unknown flag: --nonsense",
		"-z a cmd":                                "-z",
		"a -w":                                    "needs an argument",
		"-w soon a cmd":                           `"soon"`,
		"-w -1 a cmd":                             `"-1"`,
		"-E 256 a cmd":                            "0 to 255",
		"--limit 0 a cmd":                         "1 to 1024",
		"--limit 2 -s a cmd":                      "both shared and limited",
		"--hold-at-most 0 a cmd":                  "no time",
		"--shared=false a cmd":                    "takes no value",
		"a\x1b[2J cmd":                            "control character",
		"--hold-at-least 9999h a b":               "a year",
	} {
		var stdout, stderr strings.Builder
		status := execute(append([]string{"ralock", "run"}, strings.Fields(line)...), nil, &stdout, &stderr)
		if status != exitUsage || stdout.Len() > 0 || !strings.Contains(stderr.String(), want) {
			t.Errorf("run %q: status %d, stdout %q, stderr %q; want 64 and %q", line, status, &stdout, &stderr, want)
		}
	}
}

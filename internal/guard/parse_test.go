package guard

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/ralock/ralock/internal/ipc"
)

func TestFlagsAreReadAsByFlock(t *testing.T) {
	t.Setenv("SHELL", "/bin/zsh")
	for line, change := range map[string]func(*job){
		"a cmd":                         func(*job) {},
		"a -- cmd":                      func(*job) {},
		"-s -e a cmd":                   func(*job) {},
		"help cmd":                      func(j *job) { j.Lock.Name = "help" },
		"-- -n cmd":                     func(j *job) { j.Lock.Name = "-n" },
		"/var/lock/a cmd":               func(j *job) { j.Lock.Name = "/var/lock/a" },
		"a /bin/cmd -n --help -- x":     func(j *job) { j.Command = []string{"/bin/cmd", "-n", "--help", "--", "x"} },
		"a -c cmd":                      func(j *job) { j.Command, j.Lock.Program = []string{"/bin/zsh", "-c", "cmd"}, "zsh" },
		"-xn a cmd":                     func(j *job) { j.Lock.Try = true },
		"--nb -w5 a cmd":                func(j *job) { j.Lock.Try = true },
		"-w 0 a cmd":                    func(j *job) { j.Lock.Try = true },
		"-w5 a cmd":                     func(j *job) { j.Wait = 5 * time.Second },
		"-sw .5 a cmd":                  func(j *job) { j.Lock.Shared, j.Wait = true, time.Second/2 },
		"a --wait=90s -oE0 -- cmd":      func(j *job) { j.Wait, j.Close, j.BusyStatus = 90*time.Second, true, 0 },
		"--limit 2 a --socket s cmd":    func(j *job) { j.Lock.Limit, j.Socket = 2, "s" },
		"--hold-at-least 1m a cmd":      func(j *job) { j.Lock.HoldAtLeast = time.Minute },
		"--hold-at-most 2 a cmd":        func(j *job) { j.HoldAtMost = 2 * time.Second },
		"--hold-on-failure a cmd":       func(j *job) { j.Lock.HoldOnFailure = true },
		"--verbose --exclusive a cmd x": func(j *job) { j.Verbose, j.Command = true, []string{"cmd", "x"} },
	} {
		want := job{Command: []string{"cmd"}, Lock: ipc.Request{Name: "a", Program: "cmd"}, BusyStatus: 1}
		change(&want)
		if got, err := parse(strings.Fields(line)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("run %s:\n got %+v, %v\nwant %+v", line, got, err, want)
		}
	}
}

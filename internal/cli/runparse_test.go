package cli

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/guard"
)

func TestFlagsAreReadAsByFlock(t *testing.T) {
	t.Setenv("SHELL", "/bin/zsh")
	for line, change := range map[string]func(*guard.Job){
		"a cmd":                         func(*guard.Job) {},
		"a -- cmd":                      func(*guard.Job) {},
		"-s -e a cmd":                   func(*guard.Job) {},
		"help cmd":                      func(j *guard.Job) { j.Lock.Name = "help" },
		"-- -n cmd":                     func(j *guard.Job) { j.Lock.Name = "-n" },
		"/var/lock/a cmd":               func(j *guard.Job) { j.Lock.Name = "/var/lock/a" },
		"a /bin/cmd -n --help -- x":     func(j *guard.Job) { j.Command = []string{"/bin/cmd", "-n", "--help", "--", "x"} },
		"a -c cmd":                      func(j *guard.Job) { j.Command, j.Lock.Program = []string{"/bin/zsh", "-c", "cmd"}, "zsh" },
		"-xn a cmd":                     func(j *guard.Job) { j.Lock.Try = true },
		"--nb -w5 a cmd":                func(j *guard.Job) { j.Lock.Try = true },
		"-w 0 a cmd":                    func(j *guard.Job) { j.Lock.Try = true },
		"--nonblocking a cmd":           func(j *guard.Job) { j.Lock.Try = true },
		"--non --excl -F a cmd":         func(j *guard.Job) { j.Lock.Try = true },
		"-w 5 -w 0 a cmd":               func(j *guard.Job) { j.Lock.Try = true },
		"-w 0 a --time 5 cmd":           func(j *guard.Job) { j.Wait = 5 * time.Second },
		"--sh --co=3 --no-f a cmd":      func(j *guard.Job) { j.Lock.Shared, j.BusyStatus = true, 3 },
		"--lim 2 --so s a cmd":          func(j *guard.Job) { j.Lock.Limit, j.Agent.Socket = 2, "s" },
		"--also b,c a --also d cmd":     func(j *guard.Job) { j.Lock.Also = []string{"b,c", "d"} },
		"--label db1:80 a cmd":          func(j *guard.Job) { j.Lock.Label = "db1:80" },
		"200 cmd":                       func(j *guard.Job) { j.Lock.Name = "200" },
		"-w5 a cmd":                     func(j *guard.Job) { j.Wait = 5 * time.Second },
		"-sw .5 a cmd":                  func(j *guard.Job) { j.Lock.Shared, j.Wait = true, time.Second/2 },
		"a --wait=90s -oE0 -- cmd":      func(j *guard.Job) { j.Wait, j.Close, j.BusyStatus = 90*time.Second, true, 0 },
		"--limit 2 a --socket s cmd":    func(j *guard.Job) { j.Lock.Limit, j.Agent.Socket = 2, "s" },
		"--hold-at-least 1m a cmd":      func(j *guard.Job) { j.Lock.HoldAtLeast = time.Minute },
		"--hold-at-most 2 a cmd":        func(j *guard.Job) { j.HoldAtMost = 2 * time.Second },
		"--hold-on-failure a cmd":       func(j *guard.Job) { j.Lock.HoldOnFailure = true },
		"--verbose --exclusive a cmd x": func(j *guard.Job) { j.Verbose, j.Command = true, []string{"cmd", "x"} },
	} {
		want := guard.Job{Command: []string{"cmd"}, Lock: client.Request{Name: "a", Program: "cmd"}, BusyStatus: 1}
		change(&want)
		if got, err := parseRun(strings.Fields(line)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("run %s:\n got %+v, %v\nwant %+v", line, got, err, want)
		}
	}
}

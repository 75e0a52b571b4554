package guard

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"github.com/ralock/ralock/internal/ipc"
)

// parse reads the words after "run". Flags stand before and after the name.
func parse(words []string) (job, error) {
	j := job{BusyStatus: 1}
	words, err := j.readFlags(words)
	if err != nil {
		return j, err
	} else if len(words) == 0 {
		return j, errors.New("run needs a lock name and a command")
	}
	j.Lock.Name = words[0]
	switch words, err = j.readFlags(words[1:]); {
	case err != nil:
		return j, err
	case j.Command != nil && len(words) > 0:
		return j, errors.New("-c takes one string, and no other command; put quotes around all of it")
	case len(words) > 0:
		j.Command = words
	case j.Command == nil:
		return j, errors.New("run needs a command after the lock name")
	}
	if j.Lock.Try {
		j.Wait = 0
	}
	j.Lock.Program = ipc.ProgramName(filepath.Base(j.Command[0]))
	return j, j.Lock.Check()
}

// readFlags reads flags as flock does (-xn, -w5), and returns the words from
// the first that is none.
func (j *job) readFlags(words []string) ([]string, error) {
	if len(words) == 0 || !strings.HasPrefix(words[0], "-") {
		return words, nil
	}
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	set.SetInterspersed(false)
	set.SetOutput(io.Discard)
	byName := map[string]Flag{}
	for _, flag := range Flags() {
		for _, name := range flag.Names {
			byName[name] = flag
			short := ""
			if len(name) == 1 {
				short = name
			}
			if flag.TakesValue() {
				set.StringP(name, short, "", "")
			} else {
				set.BoolP(name, short, false, "")
			}
		}
	}
	err := set.ParseAll(words, func(f *pflag.Flag, value string) error {
		flag := byName[f.Name]
		if !flag.TakesValue() && value != f.NoOptDefVal {
			return fmt.Errorf("--%s takes no value", flag.Names[0])
		} else if err := flag.set(j, value); err != nil {
			return fmt.Errorf("--%s: %w", flag.Names[0], err)
		}
		return nil
	})
	return set.Args(), err
}

func shellCommand(script string) []string {
	return []string{cmp.Or(os.Getenv("SHELL"), "/bin/sh"), "-c", script}
}

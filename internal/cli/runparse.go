package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/ralock/ralock/internal/guard"
	"github.com/ralock/ralock/internal/ipc"
)

var errRunHelp = errors.New("help was asked for")

const descriptorAdvice = "wrap the commands, as in `ralock run NAME -c 'COMMANDS'`, or begin the script with " +
	"`[ \"$RALOCK_LOCK\" = NAME ] || exec ralock run NAME \"$0\" \"$@\"`"

// runLine is what has been read of the command line of run, or of acquire.
type runLine struct {
	guard.Job
	flags    flagTables
	zeroWait bool // the last -w was 0

	// Only acquire has these.
	owner string
	ttl   time.Duration
	json  bool
}

func newRunLine(flags flagTables) *runLine {
	return &runLine{Job: guard.Job{BusyStatus: 1}, flags: flags}
}

// settleWait makes a try of -w 0, and has -n override -w.
func (l *runLine) settleWait() {
	if l.Lock.Try || l.zeroWait {
		l.Lock.Try, l.Wait = true, 0
	}
}

// parseRun reads the words after "run". Flags stand before and after the name.
func parseRun(words []string) (guard.Job, error) {
	line := newRunLine(runFlags())
	if err := line.read(words); err != nil {
		return guard.Job{}, err
	}
	line.settleWait()
	job := line.Job
	job.Lock.Program = ipc.ProgramName(filepath.Base(job.Command[0]))
	return job, cmp.Or(job.Lock.Check(), job.Agent.Check())
}

func (l *runLine) read(words []string) error {
	words, err := l.readFlags(words)
	if err != nil {
		return err
	}
	if len(words) == 0 {
		return errors.New("run needs a lock name and a command")
	}
	l.Lock.Name = words[0]
	words, err = l.readFlags(words[1:])
	switch {
	case err != nil:
		return err
	case l.Command != nil && len(words) > 0:
		return errors.New("-c takes one string, and no other command; put quotes around all of it")
	case len(words) > 0:
		l.Command = words
	case l.Command == nil && isNumber(l.Lock.Name):
		return fmt.Errorf("run needs a command, and cannot lock descriptor %s as flock does; %s", l.Lock.Name, descriptorAdvice)
	case l.Command == nil:
		return errors.New("run needs a command after the lock name")
	}
	return nil
}

func isNumber(word string) bool { return word != "" && strings.Trim(word, "0123456789") == "" }

// readFlags reads flags as flock does (-xn, -w5, --excl), and returns the words
// from the first that is none.
func (l *runLine) readFlags(words []string) ([]string, error) {
	if len(words) == 0 || !strings.HasPrefix(words[0], "-") {
		return words, nil
	}
	set, byName := l.flags.set()
	var ambiguity error
	set.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		if _, exact := byName[name]; !exact {
			name, ambiguity = l.flags.expand(name)
		}
		return pflag.NormalizedName(name)
	})
	err := set.ParseAll(words, func(f *pflag.Flag, value string) error {
		flag := byName[f.Name]
		if !flag.takesValue() && value != f.NoOptDefVal {
			return fmt.Errorf("--%s takes no value", flag.names[0])
		}
		if err := flag.set(l, value); err != nil {
			return fmt.Errorf("--%s: %w", flag.names[0], err)
		}
		return nil
	})
	return set.Args(), cmp.Or(ambiguity, err)
}

func (tables flagTables) set() (*pflag.FlagSet, map[string]runFlag) {
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	set.SetInterspersed(false)
	set.SetOutput(io.Discard)
	byName := map[string]runFlag{}
	for _, flag := range slices.Concat(tables...) {
		for _, name := range flag.names {
			byName[name] = flag
			short := ""
			if len(name) == 1 {
				short = name
			}
			if flag.takesValue() {
				set.StringP(name, short, "", "")
			} else {
				set.BoolP(name, short, false, "")
			}
		}
	}
	return set, byName
}

// expand returns the flag that prefix abbreviates, or prefix if there is none.
func (tables flagTables) expand(prefix string) (string, error) {
	for _, flags := range tables {
		var matches []string
		for _, flag := range flags {
			if slices.ContainsFunc(flag.names, func(name string) bool { return strings.HasPrefix(name, prefix) }) {
				matches = append(matches, flag.names[0])
			}
		}
		if len(matches) == 1 {
			return matches[0], nil
		}
		if len(matches) > 1 {
			return prefix, fmt.Errorf("--%s could be --%s", prefix, strings.Join(matches, " or --"))
		}
	}
	return prefix, nil
}

func shellCommand(script string) []string {
	return []string{cmp.Or(os.Getenv("SHELL"), "/bin/sh"), "-c", script}
}

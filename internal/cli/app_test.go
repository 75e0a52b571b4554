package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// typed runs a command line in this process, with nothing on its input.
func typed(words ...string) (code int, stdout, stderr string) {
	var out, errOut strings.Builder
	code = execute(append([]string{"ralock"}, words...), strings.NewReader(""), &out, &errOut)
	return code, out.String(), errOut.String()
}

func TestMistakesAreExplainedOnStderr(t *testing.T) {
	t.Setenv("RALOCK_SOCKET", "/nonexistent/ralock.sock")
	for _, test := range []struct {
		line string
		code int
		want string
	}{
		{"", exitUsage, "COMMANDS"},
		{"membrs", exitUsage, `no command "membrs"`},
		{"help membrs", exitUsage, "membrs"},
		{"--nope", exitUsage, "see `ralock --help`"},
		{"members --nope", exitUsage, "see `ralock members --help`"},
		{"members extra", exitUsage, `unexpected argument "extra"`},
		{"locks a --socket", exitUsage, "needs an argument"},
		{"locks a\x1b", exitUsage, `"a\x1b" has a control character`},
		{"--guardian", exitUsage, "only for `ralock run`"},
		{"break", exitUsage, "NAME is missing"},
		{"break a --owner=", exitUsage, "owner is empty"},
		{"acquire -n", exitUsage, "NAME is missing"},
		{"acquire a reboot", exitUsage, `unexpected argument "reboot"`},
		{"acquire a --owner=", exitUsage, "owner is empty"},
		{"acquire a --ttl 0", exitUsage, "above 0"},
		{"acquire a --once-per 1d", exitUsage, "unknown flag"},
		{"acquire -s --limit 2 a", exitUsage, "both shared and limited"},
		{"renew a --owner b --ttl 400d", exitUsage, "366 days"},
		{"release a", exitUsage, "--owner is missing"},
		{"release a --owner=", exitUsage, "owner is empty"},
		{"release --owner b", exitUsage, "NAME is missing"},
		{"history --prefix \x1b", exitUsage, "control character"},
		{"agent --fleetlock-group a/b=1", exitUsage, "letters, digits"},
		{"acquire a -w.01", exitUnavailable, "no agent"},
		{"release a --owner b -w .01", exitUnavailable, "no agent"},
		{"leave --timeout soon", exitUsage, "not a length of time"},
		{"reconfigure", exitUsage, "nothing to change"},
		{"reconfigure --lease 0", exitUsage, "lease"},
		{"init --data-dir /dev/null/d --lease 11m", exitUsage, "lease"},
		{"reconfigure --algorithm raft", exitUsage, "central"},
		{"agent --join a:b", exitUsage, "--join: the port"},
		{"completion csh", exitUsage, "bash, zsh or fish"},
		{"status", exitUnavailable, "start one with `ralock agent`"},
		{"break help", exitUnavailable, "no agent"},
		{"locks a --socket /nonexistent/b", exitUnavailable, "at /nonexistent/b;"},
	} {
		code, stdout, stderr := typed(strings.Fields(test.line)...)
		if code != test.code || stdout != "" || !strings.Contains(stderr, test.want) {
			t.Errorf("ralock %s: got %d, %q, %q; want %d and %q", test.line, code, stdout, stderr, test.code, test.want)
		}
	}
}

func TestEveryCommandHasHelp(t *testing.T) {
	for _, command := range commands() {
		for _, line := range [][]string{{command.Name, "--help"}, {"help", command.Name}} {
			if code, stdout, _ := typed(line...); code != 0 || !strings.Contains(stdout, command.Usage) {
				t.Errorf("ralock %v: got %d, %q", line, code, stdout)
			}
		}
	}
}

func TestFlagsFirst(t *testing.T) {
	for line, want := range map[string]string{
		"ralock locks a --json --socket s": "ralock locks --json --socket s -- a",
		"ralock locks --socket=s -- --odd": "ralock locks --socket=s -- --odd",
		"ralock locks --socket -- -":       "ralock locks --socket -- -- -",
	} {
		if got := flagsFirst(newApp(), strings.Fields(line)); !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("%s: got %q", line, got)
		}
	}
}

func TestBashCompletion(t *testing.T) {
	_, script, _ := typed("completion", "bash")
	for line, want := range map[string]string{"mem": "members", "status --can": "--can-stop", "locks a -- --js": ""} {
		out, err := exec.Command("bash", "-c", script+`COMP_WORDS=(ralock `+line+`); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _ralock; echo "${COMPREPLY[*]}"`).CombinedOutput()
		if err != nil || strings.TrimSpace(string(out)) != want {
			t.Errorf("%s: got %q, %v; want %q", line, out, err, want)
		}
	}
}

func TestDocsHaveEveryCommandAndFlag(t *testing.T) {
	mention := func(page, word string) {
		text, err := os.ReadFile(filepath.Join("..", "..", "docs", page))
		if err != nil {
			t.Fatal(err)
		}
		if word != "--help" && !strings.Contains(string(text), "`"+word) {
			t.Errorf("docs/%s lacks %s", page, word)
		}
	}
	for _, command := range commands() {
		mention("reference.md", command.Name)
		page := "reference.md"
		if command.Name == "run" || command.Name == "simulate" {
			page = command.Name + ".md"
		}
		for _, flag := range longFlags(command) {
			mention(page, flag)
		}
	}
}

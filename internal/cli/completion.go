package cli

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"
)

// The scripts are static. The parser's own completion runs the line being
// typed, which after `run NAME --` would take the lock and start the command.
const (
	bashCompletion = `_ralock() {
    local word=${COMP_WORDS[COMP_CWORD]} choices i
    for ((i = 2; i < COMP_CWORD; i++)); do
        [[ ${COMP_WORDS[i]} == -- ]] || continue
        ((i + 1 == COMP_CWORD)) && COMPREPLY=($(compgen -c -- "$word"))
        return
    done
    if ((COMP_CWORD == 1)); then
        choices='%s'
    elif [[ $word == -* ]]; then
        case ${COMP_WORDS[1]} in
%s        esac
    fi
    COMPREPLY=($(compgen -W "$choices" -- "$word"))
}
complete -o default -F _ralock ralock
`
	zshCompletion = `#compdef ralock
local choices dashes=${words[(i)--]}
if ((dashes < CURRENT)); then
    shift $dashes words
    ((CURRENT -= dashes))
    _normal
    return
elif ((CURRENT == 2)); then
    choices='%s'
elif [[ $PREFIX == -* ]]; then
    case $words[2] in
%s    esac
fi
compadd -- ${=choices} || _files
`
)

func completionCommand() *cli.Command {
	return &cli.Command{
		Name:      "completion",
		Usage:     "Print the completion script for bash, zsh or fish",
		ArgsUsage: "SHELL",
		Action: func(c *cli.Context) error {
			if err := checkArgs(c); err != nil {
				return err
			}
			script, err := completionScript(c.App, c.Args().First())
			if err == nil {
				_, err = fmt.Fprint(c.App.Writer, script)
			}
			return err
		},
	}
}

func completionScript(app *cli.App, shell string) (string, error) {
	var names []string
	var cases strings.Builder
	for _, command := range app.VisibleCommands() {
		names = append(names, command.Name)
		fmt.Fprintf(&cases, "        %s) choices='%s' ;;\n", command.Name, strings.Join(longFlags(command), " "))
	}
	switch shell {
	case "bash":
		return fmt.Sprintf(bashCompletion, strings.Join(names, " "), &cases), nil
	case "zsh":
		return fmt.Sprintf(zshCompletion, strings.Join(names, " "), &cases), nil
	case "fish":
		return app.ToFishCompletion()
	}
	return "", usageErrorf("there is no completion for %q; choose bash, zsh or fish", shell)
}

func longFlags(command *cli.Command) (flags []string) {
	for _, f := range command.VisibleFlags() {
		for _, name := range f.Names() {
			if len(name) > 1 {
				flags = append(flags, "--"+name)
			}
		}
	}
	return flags
}

package cli

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// flagsFirst moves a command's flags ahead of its other arguments. The parser
// stops at the first of those, and would ignore the flag in `locks NAME --json`.
func flagsFirst(app *cli.App, args []string) []string {
	if len(args) < 3 {
		return args
	}
	command := app.Command(args[1])
	if command == nil || command.SkipFlagParsing {
		return args
	}
	flags, others := slices.Clone(args[:2]), []string{"--"}
	for rest := args[2:]; len(rest) > 0; {
		word, n := rest[0], 1
		switch {
		case word == "--":
			others, n = append(others, rest[1:]...), len(rest)
		case len(word) < 2 || word[0] != '-':
			others = append(others, word)
		case !takesValue(command, strings.TrimLeft(word, "-")):
			flags = append(flags, word)
		case len(rest) == 1:
			return append(flags, word) // for the parser to say that the value is missing
		default:
			flags, n = append(flags, rest[:2]...), 2
		}
		rest = rest[n:]
	}
	return append(flags, others...)
}

func takesValue(command *cli.Command, name string) bool {
	return slices.ContainsFunc(command.Flags, func(f cli.Flag) bool {
		return slices.Contains(f.Names(), name) && f.(cli.DocGenerationFlag).TakesValue()
	})
}

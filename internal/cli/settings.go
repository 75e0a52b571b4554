package cli

import (
	"cmp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/ralock/ralock/config"
)

// settingFlags returns --config and the flags of the named settings, or of all.
func settingFlags(only ...string) []cli.Flag {
	flags := []cli.Flag{&cli.StringFlag{
		Name: "config", EnvVars: []string{"RALOCK_CONFIG"}, TakesFile: true,
		Usage: "TOML `FILE` of settings, with the agent's flags as keys",
	}}
	for _, s := range config.Settings() {
		otherwise := cmp.Or(s.Default, s.Fallback)
		switch {
		case only != nil && !slices.Contains(only, s.Name):
		case s.Kind == config.List:
			flags = append(flags, &cli.StringSliceFlag{Name: s.Name, Usage: s.Usage, DefaultText: otherwise})
		case s.Kind == config.Switch:
			flags = append(flags, &cli.BoolFlag{Name: s.Name, Usage: s.Usage, Value: s.Default == "true"})
		default:
			flags = append(flags, &cli.StringFlag{Name: s.Name, Usage: s.Usage, DefaultText: otherwise, TakesFile: s.Kind == config.Path})
		}
	}
	return flags
}

// loadSettings gathers the settings of a command that has settingFlags.
func loadSettings(c *cli.Context) (config.Agent, error) {
	if err := checkArgs(c); err != nil {
		return config.Agent{}, err
	}
	given := map[string]string{}
	for _, s := range config.Settings() {
		switch {
		case !c.IsSet(s.Name):
		case s.Kind == config.List:
			given[s.Name] = strings.Join(c.StringSlice(s.Name), ",")
		default:
			given[s.Name] = c.String(s.Name)
		}
	}
	settings, err := config.Load(c.String("config"), given)
	return settings, badUsage(err)
}

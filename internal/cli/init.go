package cli

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/ralock/ralock/node"
)

const foundedText = `Founded cluster %[1]s, with %[2]s as its first member (lease %[3]v, algorithm %[4]s).

Start this host's agent, at an address that the other hosts can reach:
    ralock agent%[5]s --bind THIS_HOST

Copy the secret %[6]s to each other host, and there run:
    ralock agent --bind THAT_HOST --join THIS_HOST --key-file cluster.key

With the package, set bind and join in /etc/ralock/ralock.toml, and run
"sudo systemctl enable --now ralock" instead. Do not run init on the other hosts.
`

func initCommand() *cli.Command {
	return &cli.Command{
		Name:        "init",
		Usage:       "Found a cluster, on its first host only",
		Description: "Writes the cluster's identity and key to the data directory. It needs no agent and no network.",
		Flags:       settingFlags("data-dir", "name", "key-file", "lease", "algorithm"),
		Action: func(c *cli.Context) error {
			s, err := loadSettings(c)
			if err != nil {
				return err
			}
			f, err := node.Init(node.Founding{
				DataDir: s.DataDir, Name: s.Name, KeyFile: s.KeyFile,
				Lease: s.Lease, Algorithm: s.Algorithm,
			})
			if err != nil {
				return err
			}
			fmt.Fprintf(c.App.Writer, foundedText, f.Cluster, f.Name, f.Lease, f.Algorithm, repeatFlags(c, "config", "data-dir"), f.KeyFile)
			return nil
		},
	}
}

// repeatFlags spells those of the named flags that were given, for a shell.
func repeatFlags(c *cli.Context, names ...string) (words string) {
	for _, name := range names {
		value := c.String(name)
		if strings.ContainsAny(value, " '\"\\$`&;|<>()*?[]{}#!") {
			value = "'" + strings.ReplaceAll(value, "'", `'\''`) + "'"
		}
		if value != "" {
			words += " --" + name + " " + value
		}
	}
	return words
}

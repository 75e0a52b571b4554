package cli

import (
	"cmp"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/ralock/ralock/internal/remote"
	"github.com/ralock/ralock/node"
)

func keygenCommand() *cli.Command {
	return &cli.Command{
		Name:  "keygen",
		Usage: "Print a new cluster key, or a client key",
		Description: "A cluster key is for `ralock init --key-file`, or to replace a cluster's key. Whoever has it can join.\n" +
			"A client key is for `--server` and `ralock agent --role client`. It can only take locks and look.",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "client", Usage: "print a client key, which listings show as `NAME`"},
			&cli.StringFlag{Name: "key-file", TakesFile: true, Usage: "`FILE` with the cluster key that signs it", DefaultText: "$RALOCK_KEY_FILE"},
			&cli.StringFlag{Name: "prefix", Usage: "confine it to the names that start with `P`", DefaultText: "all names"},
			&cli.GenericFlag{Name: "valid", Value: &timeValue{}, Usage: "let it expire after `TIME`, such as 90d", DefaultText: "never"},
		},
		Action: func(c *cli.Context) error {
			if err := checkArgs(c); err != nil {
				return err
			}
			if c.IsSet("client") {
				return printClientKey(c)
			}
			if c.NumFlags() > 0 { // its user would hand out a cluster key for a confined one
				return usageErrorf("--key-file, --prefix and --valid are for a client key; add --client NAME")
			}
			_, err := fmt.Fprintln(c.App.Writer, node.NewKey())
			return err
		},
	}
}

func printClientKey(c *cli.Context) error {
	key := node.ClientKey{Name: c.String("client"), Prefix: c.String("prefix"), Valid: timeOf(c, "valid")}
	clusterKey := cmp.Or(c.String("key-file"), os.Getenv("RALOCK_KEY_FILE"))
	// An empty value is most likely an unset variable, and must not give a wider key than was meant.
	switch {
	case clusterKey == "":
		return usageErrorf("a client key is signed by the cluster key; give --key-file, such as /var/lib/ralock/cluster.key")
	case c.IsSet("prefix") && key.Prefix == "":
		return usageErrorf("--prefix is empty; leave it out for a key to all names")
	case c.IsSet("valid") && key.Valid == 0:
		return usageErrorf("--valid is 0; leave it out for a key that never expires")
	}
	if err := (remote.Rights{Name: key.Name, Prefix: key.Prefix}).Check(); err != nil {
		return badUsage(err)
	}
	file, err := node.NewClientKey(clusterKey, key)
	if err != nil {
		return err
	}
	_, err = c.App.Writer.Write(file)
	return err
}

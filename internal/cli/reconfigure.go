package cli

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/membership"
)

func reconfigureCommand() *cli.Command {
	var rules clusterRules
	return &cli.Command{
		Name:        "reconfigure",
		Usage:       "Change the cluster's lease or algorithm",
		Description: "The cluster must hold no locks. Tokens keep rising.",
		Flags:       agentFlags(rules.flags()...),
		Action: func(c *cli.Context) error {
			if rules == (clusterRules{}) {
				return usageErrorf("nothing to change; give --lease or --algorithm")
			}
			return withAgent(rules.reconfigure)(c)
		},
	}
}

// clusterRules is what all members share. A zero field was not given.
type clusterRules struct {
	lease     timeValue
	algorithm string
}

func (r *clusterRules) flags() []cli.Flag {
	return []cli.Flag{
		&cli.GenericFlag{
			Name: "lease", Value: &r.lease, DefaultText: "unchanged",
			Usage:  "`TIME` from 1s to 10m: a longer lease rides out longer outages, and fails over later",
			Action: func(*cli.Context, any) error { return badUsage(membership.CheckLease(r.lease.Duration)) },
		},
		&cli.StringFlag{
			Name: "algorithm", Destination: &r.algorithm, DefaultText: "unchanged",
			Usage:  "`NAME` of the lock algorithm: ra (Ricart-Agrawala) or central (a coordinator)",
			Action: func(*cli.Context, string) error { return badUsage(core.CheckAlgorithm(r.algorithm)) },
		},
	}
}

func (r *clusterRules) reconfigure(c *cli.Context, agent *client.Client) error {
	if err := agent.Reconfigure(c.Context, r.lease.Duration, r.algorithm); err != nil {
		return err
	}
	s, err := agent.Status(c.Context)
	if err != nil {
		return err
	}
	fmt.Fprintf(c.App.Writer, "The cluster now has a lease of %v and the algorithm %s.\n", s.Lease.Duration(), s.Algorithm)
	return nil
}

// Command ralock is flock for a fleet: it runs commands under locks that hold
// across hosts, with no lock server.
package main

import (
	"os"

	"github.com/ralock/ralock/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args)) }

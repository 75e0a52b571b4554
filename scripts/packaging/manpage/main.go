//go:build !urfave_cli_no_docs

// Command manpage prints ralock(1), made from the commands' own help.
package main

import (
	"fmt"
	"log"

	"github.com/ralock/ralock/internal/cli"
)

func main() {
	page, err := cli.Manual()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(page)
}

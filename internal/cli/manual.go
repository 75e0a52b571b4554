//go:build !urfave_cli_no_docs

package cli

// Manual returns the man page. A release leaves it out of the binary, because
// its Markdown parser would slow every start.
func Manual() (string, error) {
	app := newApp()
	app.Description = "Each host runs `ralock agent`. `ralock run NAME -- COMMAND` then runs COMMAND on one host at a time.\n\n" +
		"The exit status is 64 for bad usage, 69 when there is no agent or no majority, and 1 for any other failure. " +
		"`run` exits with its command's status, or 1 if the lock is busy, 75 if it was lost, and 124 after --hold-at-most.\n\n" +
		"The service reads /etc/ralock/ralock.toml. The full manual is in /usr/share/doc/ralock."
	return app.ToManWithSection(1)
}

package cli

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/ipc"
)

func locksCommand() *cli.Command {
	return &cli.Command{
		Name:      "locks",
		Usage:     "List holders and waiters across the cluster",
		ArgsUsage: "[NAME]",
		Flags: agentFlags(
			prefixFlag(),
			&cli.BoolFlag{Name: "watch", Usage: "show the holders, and again at each change", DisableDefaultText: true},
			jsonFlag(),
		),
		Action: func(c *cli.Context) error {
			if c.Bool("watch") {
				return withAgent(watchLocks)(c)
			}
			return withAgent(listLocks)(c)
		},
	}
}

func prefixFlag() cli.Flag {
	return &cli.StringFlag{
		Name: "prefix", Usage: "only names that start with `P`",
		Action: func(_ *cli.Context, prefix string) error { return badUsage((&ipc.Call{Prefix: prefix}).Check()) },
	}
}

func lockFilter(c *cli.Context) client.Filter {
	return client.Filter{Name: c.Args().First(), Prefix: c.String("prefix")}
}

// listLocks prints locks as they arrive. A list that is not whole ends in an error.
func listLocks(c *cli.Context, agent *client.Client) error {
	// Only the agent has a time limit, not a reader such as a pager.
	ctx, cancel := context.WithCancel(c.Context)
	defer cancel()
	patience := time.AfterFunc(answerTimeout, cancel)
	defer patience.Stop()
	out := bufio.NewWriterSize(unhurried{c.App.Writer, patience}, 64<<10)
	var printer lockPrinter = newLockTable(out)
	if c.Bool("json") {
		printer = &lockJSON{out: out}
	}

	var failure error
	listed := 0
	for lock, err := range agent.List(ctx, lockFilter(c)) {
		if err != nil {
			failure = err
			break
		}
		listed++
		if err := printer.add(&lock); err != nil {
			return err
		}
	}
	silent := []string{}
	if missing, ok := errors.AsType[*client.SilentError](failure); ok {
		silent, failure = missing.Members, nil
	}
	if failure != nil && listed == 0 {
		return failure
	}
	printer.end(silent, failure != nil)
	switch err := out.Flush(); {
	case err != nil:
		return err
	case failure != nil:
		return exitError{exitUnavailable, fmt.Errorf("the list is incomplete: %w", failure)}
	case len(silent) > 0:
		return exitError{exitUnavailable, fmt.Errorf("no answer from %s; holders and waiters there are not listed", nameList(silent))}
	}
	return nil
}

// unhurried is a writer that stops a time limit while it writes, and then starts it afresh.
type unhurried struct {
	io.Writer
	limit *time.Timer
}

func (u unhurried) Write(p []byte) (int, error) {
	u.limit.Stop()
	defer u.limit.Reset(answerTimeout)
	return u.Writer.Write(p)
}

func watchLocks(c *cli.Context, agent *client.Client) error {
	out := bufio.NewWriter(c.App.Writer)
	for holders, err := range agent.Watch(c.Context, lockFilter(c)) {
		if err != nil {
			return err
		}
		if c.Bool("json") {
			line, _ := json.Marshal(holders)
			out.Write(append(inertJSON(line), '\n'))
		} else {
			table := newLockTable(out)
			for i := range holders.Locks {
				_ = table.add(&holders.Locks[i]) // Flush reports it
			}
			table.end(nil, false)
			if len(holders.Silent) > 0 {
				fmt.Fprintf(out, "No answer from %s; holders there may have changed.\n", nameList(holders.Silent))
			}
			fmt.Fprintln(out)
		}
		if err := out.Flush(); err != nil {
			return err
		}
	}
	return nil
}

// lockPrinter prints a listing a lock at a time. Its writer keeps the first error.
type lockPrinter interface {
	add(*client.LockInfo) error
	end(silent []string, cut bool)
}

// lockJSON prints a [client.Listing], with a line for each lock.
type lockJSON struct {
	out   *bufio.Writer
	begun bool
}

func (p *lockJSON) add(lock *client.LockInfo) error {
	text, err := json.Marshal(lock)
	if err != nil {
		return err
	}
	if p.begun {
		p.out.WriteString(",\n    ")
	} else {
		p.out.WriteString("{\n  \"locks\": [\n    ")
	}
	p.begun = true
	_, err = p.out.Write(inertJSON(text))
	return err
}

func (p *lockJSON) end(silent []string, cut bool) {
	if p.begun {
		p.out.WriteString("\n  ],\n")
	} else {
		p.out.WriteString("{\n  \"locks\": [],\n")
	}
	if cut {
		p.out.WriteString("  \"incomplete\": true,\n")
	}
	names, _ := json.Marshal(silent)
	fmt.Fprintf(p.out, "  \"silent\": %s\n}\n", inertJSON(names))
}

type lockTable struct{ table }

func newLockTable(out *bufio.Writer) *lockTable {
	t := &lockTable{table{out: out}}
	_ = t.addRow("LOCK", "STATE", "MODE", "HOST", "PID", "USER", "COMMAND", "AGE", "TOKEN", "WAITS FOR", "SLOT", "EXPIRES", "OWNER", "LABEL")
	return t
}

func (t *lockTable) add(lock *client.LockInfo) (err error) {
	for i := range lock.Holders {
		err = cmp.Or(err, t.addClaim(lock.Name, cmp.Or(lock.Holders[i].Kept, "held"), &lock.Holders[i]))
	}
	for i := range lock.Waiters {
		err = cmp.Or(err, t.addClaim(lock.Name, "waiting", &lock.Waiters[i]))
	}
	return err
}

func (t *lockTable) end([]string, bool) { _ = t.flush() }

func (t *lockTable) addClaim(name, state string, c *client.Claim) error {
	mode, token, slot, expires := c.Mode, "", "", ""
	if c.Limit > 0 {
		mode += "=" + strconv.Itoa(c.Limit)
	}
	if c.Token > 0 {
		token = strconv.FormatUint(c.Token, 10)
	}
	if c.Slot != nil {
		slot = strconv.Itoa(*c.Slot)
	}
	if !c.Expires.IsZero() {
		expires = c.Expires.Local().Format(time.RFC3339)
	}
	age := c.Age.Duration().Round(100 * time.Millisecond)
	if age > time.Minute {
		age = age.Round(time.Second)
	}
	row := [...]string{name, state, mode, c.Host, strconv.Itoa(c.PID), c.User, c.Command, age.String(), token, nameList(c.WaitsFor), slot, expires, c.Owner, c.Label}
	for i, cell := range row {
		row[i] = cmp.Or(cell, "-")
	}
	return t.addRow(row[:]...)
}

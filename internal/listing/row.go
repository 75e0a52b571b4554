// Package listing is what agents and clients tell each other of holders and
// waiters: rows, their form as lines of text, and the rules for putting the rows
// of several members together.
package listing

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Kind is the first column of a line.
type Kind string

const (
	Holder  Kind = "holder"
	Waiter  Kind = "waiter"
	Freed   Kind = "freed"   // between agents: a holder has gone, or with no ID all the records of a name
	End     Kind = "end"     // the listing is over; Hosts did not answer
	Discard Kind = "discard" // forget the lines since the last End
)

// The modes of a claim.
const (
	Exclusive = "exclusive"
	Shared    = "shared"
	Limited   = "limit"
)

// Row is a claim on one name, or a record of the ledger. None of its text has a control character.
type Row struct {
	Kind Kind
	// Hosts are those that a waiter waits for.
	Hosts []string
	Key
	Host, User, Command, Label string
	Mode, Kept, Owner          string
	PID, Limit, Slot           int
	Token                      uint64
	Age                        time.Duration
	Expires                    int64 // in Unix milliseconds, or 0
	// Unfinished marks the record of a run whose outcome is not recorded.
	Unfinished bool
}

// IsRecord reports whether the row comes from the ledger.
func (r *Row) IsRecord() bool { return r.ID == 0 }

// Key orders one member's rows: by name, then holders, then waiters in line.
type Key struct {
	Name string `json:"name"`
	Seq  uint64 `json:"seq"` // 0 for a holder
	ID   uint64 `json:"id"`  // of the claim, within its agent's process; 0 for a record
	// Hold is the same for a record and for the claims of its run. It orders only records.
	Hold string `json:"hold,omitempty"`
}

// Compare orders the keys of claims.
func (k *Key) Compare(o *Key) int {
	if order := strings.Compare(k.Name, o.Name); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(k.Seq, o.Seq), cmp.Compare(k.ID, o.ID))
}

const hostSeparator = "\x1f"

// Append adds r as a line of columns between tabs. It is not JSON, which would
// take most of a long listing's time to read.
func (r *Row) Append(text []byte) []byte {
	text = append(append(text, r.Kind...), '\t')
	text = append(text, strings.Join(r.Hosts, hostSeparator)...)
	if r.Kind == End || r.Kind == Discard {
		return append(text, '\n')
	}
	for _, column := range [...]string{r.Name, r.Host, r.User, r.Command, r.Label, r.Mode, r.Kept} {
		text = append(append(text, '\t'), column...)
	}
	for _, column := range [...]uint64{uint64(r.PID), uint64(r.Limit), uint64(r.Slot), r.Token, uint64(r.Age), uint64(r.Expires), r.Seq, r.ID} {
		text = strconv.AppendUint(append(text, '\t'), column, 10)
	}
	if r.Hold != "" {
		for _, column := range [...]string{r.Owner, r.Hold, strconv.FormatBool(r.Unfinished)} {
			text = append(append(text, '\t'), column...)
		}
	}
	return append(text, '\n')
}

// Parse reads a line without its newline, and shares its memory. It passes over
// the further columns of a later release, and reads only the kind of an unknown line.
func (r *Row) Parse(line string) error {
	var malformed error
	text := func() (column string) {
		column, line, _ = strings.Cut(line, "\t")
		return column
	}
	number := func() uint64 {
		n, err := strconv.ParseUint(text(), 10, 64)
		if err != nil {
			malformed = fmt.Errorf("malformed line in a listing: %w", err)
		}
		return n
	}
	*r = Row{Kind: Kind(text())}
	if hosts := text(); hosts != "" {
		r.Hosts = strings.Split(hosts, hostSeparator)
	}
	if r.Kind == Holder || r.Kind == Waiter || r.Kind == Freed {
		r.Name, r.Host, r.User, r.Command, r.Label, r.Mode, r.Kept = text(), text(), text(), text(), text(), text(), text()
		r.PID, r.Limit, r.Slot, r.Token = int(number()), int(number()), int(number()), number()
		r.Age, r.Expires, r.Seq, r.ID = time.Duration(number()), int64(number()), number(), number()
		r.Owner, r.Hold, r.Unfinished = text(), text(), text() == "true"
	}
	return malformed
}

// Claim converts to package client's Claim, which documents the fields.
type Claim[Seconds ~float64] struct {
	Host     string
	PID      int
	User     string
	Command  string
	Mode     string
	Limit    int
	Age      Seconds
	Token    uint64
	Label    string
	Owner    string
	Slot     *int
	Kept     string
	Expires  time.Time
	WaitsFor []string
}

// ClaimOf returns a row as users see it.
func ClaimOf[Seconds ~float64](r *Row) Claim[Seconds] {
	c := Claim[Seconds]{
		Host: r.Host, PID: r.PID, User: r.User, Command: r.Command, Mode: r.Mode, Limit: r.Limit,
		Age: Seconds(r.Age.Milliseconds()) / 1000, Token: r.Token, Label: r.Label, Owner: r.Owner, Kept: r.Kept, WaitsFor: r.Hosts,
	}
	if r.Kind == Holder && r.Mode == Limited {
		c.Slot = new(r.Slot)
	}
	if r.Expires != 0 {
		c.Expires = time.UnixMilli(r.Expires).UTC()
	}
	return c
}

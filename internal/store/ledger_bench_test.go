package store

import (
	"crypto/rand"
	"fmt"
	"slices"
	"testing"

	"github.com/ralock/ralock/internal/ledger"
	"github.com/ralock/ralock/membership"
)

// BenchmarkStart is the time for which a restarting agent's holders go without a lease.
func BenchmarkStart(b *testing.B) {
	dir := must(Open(b.TempDir()))
	defer dir.Close()
	must(dir.Load())
	var table []ledger.Change
	for i := range 100_000 {
		r := &ledger.Record{Firm: true, Expiry: ledger.Time(1 + i)}
		r.Names, r.Owner = []string{fmt.Sprint("name-", i)}, rand.Text()
		r.Maker = ledger.Maker{Identity: "root", Member: "host", Host: "host", User: "root", Program: "ralock"}
		table = append(table, ledger.Change{Key: r.Key(), Record: r})
	}
	if err := dir.Save(membership.State{ID: 1}); err != nil {
		b.Fatal(err)
	}
	w := dir.LedgerWriter(1)
	if err := w.Save(ledger.Delta{Whole: true, Changes: slices.Values(table)}); err != nil {
		b.Fatal(err)
	}
	w.Close()
	b.ReportAllocs()
	for b.Loop() {
		ledger.New(1, must(dir.LoadLedger(1)), 1)
	}
}

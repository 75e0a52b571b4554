package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/ralock/ralock/internal/hint"
	"github.com/ralock/ralock/internal/ledger"
	"github.com/ralock/ralock/membership"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func hold(i int) ledger.Change {
	r := &ledger.Record{Terms: ledger.Terms{Names: []string{fmt.Sprint("name-", i)}, Owner: "owner", Token: uint64(i)}, Firm: true, Open: true}
	return ledger.Change{Key: r.Key(), Record: r}
}

// deltas is what testdata/v3 holds, which must never change.
func deltas() []ledger.Delta {
	var table []ledger.Change
	for i := range 150 { // several pages
		table = append(table, hold(i))
	}
	pending := &ledger.Batch{Number: 3, Epoch: 2, Time: 9, Changes: []ledger.Change{hold(-1), {Key: hold(2).Key}}}
	return []ledger.Delta{
		{Head: ledger.Head{Applied: 1}, Whole: true, Changes: slices.Values(table)},
		{
			Head:    ledger.Head{Era: 1, Applied: 2, Epoch: 2, Time: 8, Pending: pending, Proposed: 4},
			Changes: slices.Values([]ledger.Change{{Key: hold(0).Key}, hold(200), {Key: hold(1).Key}, hold(1), {Key: hold(200).Key}, hold(201)}),
		},
	}
}

func afterDeltas() (want ledger.Copy) {
	for _, d := range deltas() {
		want.Apply(d)
	}
	return want
}

// member returns a directory that was migrated from the released format, and then given deltas.
func member(t *testing.T) *Dir {
	dir := open(t, stored(t))
	state := must(dir.Load())
	if stored := must(dir.LoadLedger(state.ID)); !reflect.DeepEqual(stored, ledger.Copy{}) {
		t.Fatalf("a released directory has the ledger %+v", stored)
	}
	if err := dir.Save(state); err != nil {
		t.Fatal(err)
	}
	w := dir.LedgerWriter(state.ID)
	defer w.Close()
	for _, d := range deltas() {
		if err := w.Save(d); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// restart reads a directory as the next process would.
func restart(dir *Dir) (ledger.Copy, error) {
	next := &Dir{path: dir.path}
	return next.LoadLedger(must(next.Load()).ID)
}

func TestALedgerComesBackWhole(t *testing.T) {
	for _, dir := range []*Dir{member(t), {path: "testdata/v3"}} {
		if got, err := restart(dir); err != nil || !reflect.DeepEqual(got, afterDeltas()) {
			t.Errorf("%s: got %+v, %v", dir.path, got.Head, err)
		}
	}
}

func TestALargeTableIsWrittenInPieces(t *testing.T) {
	for _, size := range []int{1000, 1234} {
		var table []ledger.Change
		for i := range size {
			table = append(table, hold(i))
		}
		delta, want, dir := ledger.Delta{Head: ledger.Head{Applied: 7}, Whole: true, Changes: slices.Values(table)}, ledger.Copy{}, member(t)
		want.Apply(delta)
		w := dir.LedgerWriter(1)
		if err := w.Save(delta); err != nil || w.db.NoSync {
			t.Fatalf("it was not synced: %v", err)
		}
		w.Close()
		if got := must(restart(dir)); !reflect.DeepEqual(got, want) {
			t.Errorf("%d of %d records came back", len(got.Records), size)
		}
	}
}

func TestAWriterStartsWithTheWholeTable(t *testing.T) {
	dir := member(t)
	w := dir.LedgerWriter(1)
	defer w.Close()
	if err := w.Save(deltas()[1]); err == nil || !w.NeedsWhole() {
		t.Errorf("it took changes to a file that it has not made: %v", err)
	}
	if err := w.Save(deltas()[0]); err != nil || w.NeedsWhole() {
		t.Fatal(err)
	}
	w.Close()
	if got := must(restart(dir)); len(got.Records) != 150 || got.Pending != nil {
		t.Errorf("%d records and %+v are left", len(got.Records), got.Head)
	}
}

func TestAWriterGoesOnOnlyWithAFileThatAFailureLeftAlone(t *testing.T) {
	w := member(t).LedgerWriter(1)
	defer w.Close()
	if err := w.Save(deltas()[0]); err != nil {
		t.Fatal(err)
	}
	if !w.isUnharmedBy(syscall.ENOSPC) || w.isUnharmedBy(syscall.EIO) {
		t.Error("only a full disk is known to do no harm")
	}
	// As if only its last sync had failed.
	if err := w.db.Update(func(*bolt.Tx) error { return nil }); err != nil || w.isUnharmedBy(syscall.ENOSPC) {
		t.Errorf("it missed a write that took effect: %v", err)
	}
}

func TestADamagedLedgerIsWholeOrRefused(t *testing.T) {
	dir, want := member(t), afterDeltas()
	sound := must(os.ReadFile(dir.ledgerPath()))
	file := must(os.OpenFile(dir.ledgerPath(), os.O_WRONLY, 0))
	defer file.Close()
	refused := 0
	check := func(damage string, at int) {
		switch got, err := dir.LoadLedger(1); {
		case err == nil && !reflect.DeepEqual(got, want):
			t.Fatalf("%s at byte %d went unseen", damage, at)
		case err != nil && !strings.Contains(hint.Text(err), "--join"):
			t.Fatalf("%s at byte %d: %v", damage, at, err)
		case err != nil:
			refused++
		}
	}
	for at, b := range sound {
		// The start of each page has its structure.
		if offset := at % os.Getpagesize(); offset > 96 && at%211 != 0 || b == 0 && offset > 48 {
			continue
		}
		for _, bits := range []byte{1, 0xff} {
			must(file.WriteAt([]byte{b ^ bits}, int64(at)))
			check("a flip", at)
		}
		must(file.WriteAt([]byte{b}, int64(at)))
	}
	for size := len(sound) - 1; size >= 0; size -= 1021 {
		if err := file.Truncate(int64(size)); err != nil {
			t.Fatal(err)
		}
		check("a cut", size)
	}
	if refused < 100 {
		t.Errorf("only %d were refused", refused)
	}
}

func TestAMemberDoesNotStartWithoutItsLedger(t *testing.T) {
	for want, damage := range map[string]func(*Dir) error{
		"is missing":     func(d *Dir) error { return os.Remove(d.ledgerPath()) },
		"is damaged":     func(d *Dir) error { return os.Truncate(d.ledgerPath(), 0) },
		"that of member": func(d *Dir) error { return d.createLedger(2) },
	} {
		dir := member(t)
		if err := damage(dir); err != nil {
			t.Fatal(err)
		}
		if _, err := restart(dir); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(hint.Text(err), "--join") {
			t.Errorf("got %v, and not %q with a remedy", err, want)
		}
	}
}

func TestANewMemberDiscardsTheLedgerThatItFinds(t *testing.T) {
	dir := &Dir{path: member(t).path}
	if err := os.Remove(filepath.Join(dir.path, stateFile)); err != nil {
		t.Fatal(err)
	}
	must(dir.Load())
	if got := must(dir.LoadLedger(7)); len(got.Records) > 0 {
		t.Error("it has the records of the last")
	}
	if err := dir.Save(membership.State{ID: 7, View: sample().View}); err != nil {
		t.Fatal(err)
	}
	if got := must(restart(dir)); len(got.Records) > 0 || got.Applied > 0 {
		t.Error("it has them after a restart")
	}
}

func TestTheFormatIsRaisedOnlyOnceThereIsALedger(t *testing.T) {
	dir := open(t, stored(t))
	if err := os.MkdirAll(filepath.Join(dir.ledgerPath(), "in the way"), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := dir.Save(must(dir.Load())); err == nil {
		t.Fatal("it was saved with no ledger")
	}
	if text := must(os.ReadFile(filepath.Join(dir.path, stateFile))); string(text) != string(stored(t)) {
		t.Errorf("the state has become %s", text)
	}
}

func TestDamageUnderARunningAgentIsAnErrorAndIsWrittenOver(t *testing.T) {
	metaPages := 2 * os.Getpagesize()
	for name, damage := range map[string]func(file []byte) []byte{
		"truncated":  func([]byte) []byte { return nil },
		"meta pages": func(file []byte) []byte { clear(file[:metaPages]); return file },
		"data pages": func(file []byte) []byte { clear(file[metaPages:]); return file },
	} {
		t.Run(name, func(t *testing.T) {
			dir := member(t)
			id := must(dir.Load()).ID
			writer, whole, next := dir.LedgerWriter(id), deltas()[0], deltas()[1]
			defer writer.Close()
			if err := errors.Join(writer.Save(whole), os.WriteFile(dir.ledgerPath(), damage(must(os.ReadFile(dir.ledgerPath()))), 0)); err != nil {
				t.Fatal(err)
			}
			if err := writer.Save(next); err == nil || !writer.NeedsWhole() {
				t.Fatalf("the write gave %v", err)
			}
			if err := errors.Join(writer.Save(whole), writer.Save(next)); err != nil {
				t.Fatal(err)
			}
			writer.Close()
			if got := must(dir.LoadLedger(id)); len(got.Records) != len(afterDeltas().Records) {
				t.Errorf("the file has %d records", len(got.Records))
			}
		})
	}
}

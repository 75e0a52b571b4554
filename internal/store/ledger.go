package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/ledger"
	"github.com/ralock/ralock/membership"
)

// The ledger's file is a bbolt database with two buckets. bbolt does not check its
// data pages, so every value starts with a CRC-32, and the summary adds up those of
// the records, which shows if one is missing or out of date.
const (
	ledgerFile    = "ledger.db"
	recordsBucket = "records"
	summaryBucket = "summary" // its one key has the same name
)

// summary is what the file holds besides the records.
type summary struct {
	id  membership.ID
	sum uint64
	ledger.Head
}

func (s *summary) Fields(c *frame.Codec) {
	frame.Uint(c, &s.id)
	frame.Uint(c, &s.sum)
	s.Head.Fields(c)
}

// seal encodes a value, with a checksum where a frame has its length.
func seal(body frame.Body) []byte {
	value := frame.Marshal(body)
	binary.BigEndian.PutUint32(value, crc32.ChecksumIEEE(value[crc32.Size:]))
	return value
}

func checksumOf(value []byte) uint64 {
	if len(value) < crc32.Size {
		return 0
	}
	return uint64(binary.BigEndian.Uint32(value))
}

// storedKey is unique, since no name has a control character.
func storedKey(key ledger.Key) []byte { return []byte(key.Name + "\x00" + key.Owner) }

// LedgerWriter writes a member's ledger. One goroutine may use it, beside another that uses the Dir.
type LedgerWriter struct {
	dir     *Dir
	db      *bolt.DB // nil until the first whole delta
	summary summary
	written int // the id of the last transaction that succeeded
}

// LedgerWriter returns a writer for the ledger of a member.
func (d *Dir) LedgerWriter(id membership.ID) *LedgerWriter {
	return &LedgerWriter{dir: d, summary: summary{id: id}}
}

// NeedsWhole reports whether Save must be given a whole delta. A process writes only
// to a file that it has made: damage to a part that reading does not need could
// otherwise spread. That also gives back the room of records that have ended.
func (w *LedgerWriter) NeedsWhole() bool { return w.db == nil }

// IsGone reports whether the file has been deleted.
func (w *LedgerWriter) IsGone() bool {
	_, err := os.Stat(w.dir.ledgerPath())
	return errors.Is(err, fs.ErrNotExist)
}

// Save stores a delta, whole or not at all.
func (w *LedgerWriter) Save(delta ledger.Delta) (err error) {
	switch {
	case delta.Whole:
		err = w.replace(delta)
	case w.NeedsWhole():
		err = errors.New("it needs the whole table")
	default:
		err = w.update(delta)
		if err != nil && !errors.Is(err, errUnreadable) && !w.isUnharmedBy(err) {
			w.Close()
		}
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", w.dir.ledgerPath(), err)
	}
	return nil
}

// isUnharmedBy reports whether a failed write surely left the file as it was. A full
// disk can also fail the last sync, when the new header is in place already.
func (w *LedgerWriter) isUnharmedBy(failure error) bool {
	present := -1
	_ = w.db.View(func(tx *bolt.Tx) error {
		present = tx.ID()
		return nil
	})
	return errors.Is(failure, syscall.ENOSPC) && present == w.written
}

func (w *LedgerWriter) replace(delta ledger.Delta) (err error) {
	w.Close()
	temporary := w.dir.ledgerPath() + ".new"
	_ = os.Remove(temporary) // from a crash; if it stays, opening fails
	defer func() {
		if err != nil {
			w.Close()
			_ = os.Remove(temporary)
		}
	}()
	w.db, err = bolt.Open(temporary, 0o600, &bolt.Options{
		// NoFreelistSync would have a rollback walk the pages on a goroutine where damage cannot be caught.
		FreelistType: bolt.FreelistMapType,
		OpenFile: func(name string, flag int, mode os.FileMode) (*os.File, error) {
			return os.OpenFile(name, flag|os.O_EXCL, mode)
		},
	})
	if err != nil {
		return err
	}
	w.summary.sum = 0
	if err := errors.Join(w.fill(delta), w.dir.handOver(temporary)); err != nil {
		return err
	}
	if err := os.Rename(temporary, w.dir.ledgerPath()); err != nil {
		return err
	}
	return w.dir.sync()
}

// fill writes a whole table to a file that does not count yet. It pauses between pieces,
// since an agent has one thread, and looks at its sockets only when that is idle or after 10 ms.
func (w *LedgerWriter) fill(delta ledger.Delta) error {
	const pieceSize, pause = 500, 200 * time.Microsecond
	var piece []ledger.Change
	writePiece := func() error {
		err := w.update(ledger.Delta{Head: delta.Head, Whole: true, Changes: slices.Values(piece)})
		piece = piece[:0]
		return err
	}
	w.db.NoSync = true
	for change := range delta.Changes {
		piece = append(piece, change)
		if len(piece) == pieceSize {
			if err := writePiece(); err != nil {
				return err
			}
			time.Sleep(pause)
		}
	}
	w.db.NoSync = false // so the last piece syncs them all
	return writePiece()
}

func (w *LedgerWriter) update(delta ledger.Delta) error {
	next := summary{id: w.summary.id, sum: w.summary.sum, Head: delta.Head}
	var id int
	err := catchDamage(func() error {
		return w.db.Update(func(tx *bolt.Tx) error {
			id = tx.ID()
			return write(tx, delta, &next)
		})
	})
	if err == nil {
		w.summary, w.written = next, id
	} else if errors.Is(err, errUnreadable) {
		w.db = nil // it may still hold its locks, so not even closing it is safe
	}
	return err
}

func write(tx *bolt.Tx, delta ledger.Delta, s *summary) error {
	records, err := tx.CreateBucketIfNotExists([]byte(recordsBucket))
	if err != nil {
		return err
	}
	if delta.Whole {
		records.FillPercent = 0.9
	}
	for _, change := range sortedChanges(delta) {
		s.sum -= checksumOf(records.Get(change.key))
		if change.record == nil {
			err = records.Delete(change.key)
		} else {
			value := seal(change.record)
			s.sum += checksumOf(value)
			err = records.Put(change.key, value)
		}
		if err != nil {
			return err
		}
	}
	summaries, err := tx.CreateBucketIfNotExists([]byte(summaryBucket))
	if err != nil {
		return err
	}
	return summaries.Put([]byte(summaryBucket), seal(s))
}

type storedChange struct {
	key    []byte
	record *ledger.Record
}

// sortedChanges keeps the order of the changes to each key. bbolt splits pages only
// at the commit, so many new keys in any other order would take quadratic time.
func sortedChanges(delta ledger.Delta) (changes []storedChange) {
	for c := range delta.Changes {
		changes = append(changes, storedChange{storedKey(c.Key), c.Record})
	}
	slices.SortStableFunc(changes, func(a, b storedChange) int { return bytes.Compare(a.key, b.key) })
	return changes
}

// Close closes the file.
func (w *LedgerWriter) Close() {
	if w.db != nil {
		_ = w.db.Close()
		w.db = nil
	}
}

func (d *Dir) ledgerPath() string { return filepath.Join(d.path, ledgerFile) }

// createLedger puts an empty ledger in place of whatever is there.
func (d *Dir) createLedger(id membership.ID) error {
	w := d.LedgerWriter(id)
	defer w.Close()
	return w.Save(ledger.Delta{Whole: true, Changes: slices.Values([]ledger.Change(nil))})
}

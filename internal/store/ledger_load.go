package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/hint"
	"github.com/ralock/ralock/internal/ledger"
	"github.com/ralock/ralock/membership"
)

// LoadLedger returns a member's copy of the ledger. Call it after Load. The copy is
// empty for a new member, whatever is in the directory, and in a directory of an
// older format. Any other member has been counted on to keep its copy.
func (d *Dir) LoadLedger(id membership.ID) (ledger.Copy, error) {
	if d.ledgerOf != id {
		return ledger.Copy{}, nil
	}
	path := d.ledgerPath()
	var stored ledger.Copy
	err := catchDamage(func() (err error) {
		stored, err = readLedger(path, id)
		return err
	})
	problem := fmt.Errorf("is damaged (%w)", err)
	switch {
	case err == nil:
		return stored, nil
	case errors.Is(err, fs.ErrPermission):
		return ledger.Copy{}, hint.Add(fmt.Errorf("cannot read the ledger: %w", err), "give the file to the user that runs the agent")
	case errors.Is(err, fs.ErrNotExist):
		problem = errors.New("is missing")
	}
	return ledger.Copy{}, hint.Add(fmt.Errorf("%s %w, and without it this member could forget a hold", path, problem),
		"delete %s and start the agent with --join, to fetch the holds from the others as a new member; "+
			"a cluster of one needs `ralock init` again, and has lost its holds", filepath.Join(d.path, stateFile))
}

var errUnreadable = errors.New("a page cannot be read")

// catchDamage turns bbolt's ways of meeting a bad page into an error.
func catchDamage(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", errUnreadable, cause)
		}
	}()
	return use()
}

func readLedger(path string, id membership.ID) (stored ledger.Copy, err error) {
	file, err := os.Open(path)
	if err != nil {
		return stored, err
	}
	defer file.Close()
	pages, err := openPages(file)
	if err != nil {
		return stored, err
	}
	db, err := bolt.Open(path, 0, &bolt.Options{ReadOnly: true, Timeout: time.Second})
	if err != nil {
		return stored, err
	}
	defer db.Close()
	err = db.View(func(tx *bolt.Tx) error {
		records, err := pages.bucket(tx, recordsBucket)
		if err != nil {
			return err
		}
		summaries, err := pages.bucket(tx, summaryBucket)
		if err != nil {
			return err
		}
		stored, err = readCopy(records, summaries, id)
		return err
	})
	return stored, err
}

func readCopy(records, summaries *bolt.Bucket, id membership.ID) (ledger.Copy, error) {
	var codec frame.Codec
	var s summary
	if err := unseal(&codec, summaries.Get([]byte(summaryBucket)), &s); err != nil {
		return ledger.Copy{}, err
	}
	if s.id != id {
		return ledger.Copy{}, fmt.Errorf("it is that of member %v, and this is %v", s.id, id)
	}
	stored := ledger.Copy{Head: s.Head}
	var last ledger.Maker
	err := records.ForEach(func(_, value []byte) error {
		record := &ledger.Record{Terms: ledger.Terms{Maker: last}} // equal texts then share their memory
		if err := unseal(&codec, value, record); err != nil {
			return err
		}
		stored.Records, last = append(stored.Records, record), record.Maker
		s.sum -= checksumOf(value)
		return nil
	})
	if err == nil && s.sum != 0 {
		err = errors.New("its records do not add up to its checksum")
	}
	return stored, err
}

func unseal(codec *frame.Codec, value []byte, body frame.Body) error {
	if len(value) < crc32.Size || len(value) > frame.MaxSize || binary.BigEndian.Uint32(value) != crc32.ChecksumIEEE(value[crc32.Size:]) {
		return errors.New("a checksum does not match")
	}
	return codec.Decode(value[crc32.Size:], body)
}

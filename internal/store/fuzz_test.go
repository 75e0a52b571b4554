package store

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"os"
	"reflect"
	"slices"
	"testing"

	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/ledger"
)

func FuzzLedgerValue(f *testing.F) {
	f.Add(seal(hold(1).Record)[crc32.Size:])
	f.Add(seal(&summary{Head: deltas()[1].Head, id: 1, sum: 2})[crc32.Size:])
	f.Fuzz(func(t *testing.T, body []byte) {
		// The checksum is made to fit, or hardly any input would reach the decoder.
		value := append(binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(body)), body...)
		var codec frame.Codec
		if record := new(ledger.Record); unseal(&codec, value, record) == nil {
			record.Key() // it panics if the record has no name
			checkResealed(t, record, new(ledger.Record))
		}
		if s := new(summary); unseal(&codec, value, s) == nil {
			checkResealed(t, s, new(summary))
		}
	})
}

func checkResealed(t *testing.T, read, again frame.Body) {
	if err := unseal(new(frame.Codec), seal(read), again); err != nil || !reflect.DeepEqual(again, read) {
		t.Errorf("%+v came back as %+v: %v", read, again, err)
	}
}

// Whatever a crash has left in the file, the next line that is added can be read.
func FuzzHistoryFile(f *testing.F) {
	const most, added = 32, "the next line"
	f.Add([]byte("whole\n\ncut sho"))
	f.Add(bytes.Repeat([]byte("\x00\r"), most))
	dir := &Dir{path: f.TempDir()}
	f.Fuzz(func(t *testing.T, left []byte) {
		if err := os.WriteFile(dir.historyPath(), left, 0o600); err != nil {
			t.Fatal(err)
		}
		if err := dir.AppendHistory(slices.Values([][]byte{[]byte(added + "\n")})); err != nil {
			t.Fatal(err)
		}
		var last string
		err := dir.ReadHistory(most, func(line []byte) bool {
			if len(line) == 0 || len(line) > most {
				t.Errorf("a line of %d bytes", len(line))
			}
			last = string(line)
			return true
		})
		if err != nil || last != added {
			t.Errorf("the last line is %q: %v", last, err)
		}
	})
}

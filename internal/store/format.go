package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/ralock/ralock/membership"
)

// version is that of the state file. A change of format raises it, and adds a
// migration in decode and a sample in testdata.
const version = 3

// firstWithLedger is the first version whose directory must have a ledger file.
const firstWithLedger = 3

var errNewer = errors.New("it was written by a newer ralock; upgrade this one")

type envelope struct {
	Version int             `json:"version"`
	CRC32   uint32          `json:"crc32"` // of State without its white space
	State   json.RawMessage `json:"state"`
}

func encode(state membership.State) ([]byte, error) {
	body, err := json.Marshal(state)
	if err != nil {
		return nil, err
	}
	text, err := json.MarshalIndent(envelope{version, crc32.ChecksumIEEE(body), body}, "", "  ")
	return append(text, '\n'), err
}

func decode(text []byte) (state membership.State, format int, err error) {
	var file envelope
	if err := json.Unmarshal(text, &file); err != nil {
		return state, 0, err
	}
	state, err = file.open()
	return state, file.Version, err
}

func (file *envelope) open() (state membership.State, err error) {
	if file.Version > version {
		return state, fmt.Errorf("format %d: %w", file.Version, errNewer)
	}
	var body bytes.Buffer
	if json.Compact(&body, file.State) != nil || file.Version < 1 || crc32.ChecksumIEEE(body.Bytes()) != file.CRC32 {
		return state, errors.New("its checksum does not match")
	}
	if err := json.Unmarshal(file.State, &state); err != nil {
		return state, err
	}
	if file.Version == 1 {
		if err := migrateFrom1(file.State, &state); err != nil {
			return state, err
		}
	}
	if state.ID == 0 {
		return state, errors.New("it has no member id")
	}
	for _, view := range []*membership.View{state.View, state.Vote.Value, state.Agreed} {
		if view != nil {
			err = errors.Join(err, view.Check())
		}
	}
	return state, err
}

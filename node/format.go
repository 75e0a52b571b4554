package node

import (
	"encoding/json"
	"strings"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/listing"
)

// format appends a listing to text, a row at a time.
type format interface {
	row(text []byte, r *listing.Row) []byte
	end(text []byte, silent []string) []byte
}

// lineFormat is the answer of a stream.
type lineFormat struct{}

func (lineFormat) row(text []byte, r *listing.Row) []byte { return r.Append(text) }

func (lineFormat) end(text []byte, silent []string) []byte {
	return (&listing.Row{Kind: listing.End, Hosts: silent}).Append(text)
}

// jsonFormat is a [client.Listing]. One name can have too many claims to marshal at once.
type jsonFormat struct {
	name string       // of the lock that is open
	list listing.Kind // which of its arrays is open
}

func (f *jsonFormat) row(text []byte, r *listing.Row) []byte {
	switch {
	case r.Name != f.name:
		if f.name == "" {
			text = append(text, `{"locks":[`...)
		} else {
			text = append(f.closeLock(text), ',')
		}
		text = appendJSON(append(text, `{"name":`...), r.Name)
		text = append(text, `,"holders":[`...)
		f.name, f.list = strings.Clone(r.Name), listing.Holder
	case r.Kind == f.list:
		text = append(text, ',')
	}
	if r.Kind != f.list {
		text = append(text, `],"waiters":[`...)
		f.list = listing.Waiter
	}
	return appendJSON(text, claimOf(r))
}

func (f *jsonFormat) closeLock(text []byte) []byte {
	if f.list == listing.Holder {
		text = append(text, `],"waiters":[`...)
	}
	return append(text, "]}"...)
}

func (f *jsonFormat) end(text []byte, silent []string) []byte {
	if f.name == "" {
		text = append(text, `{"locks":[`...)
	} else {
		text = f.closeLock(text)
	}
	return append(appendJSON(append(text, `],"silent":`...), silent), '}')
}

func appendJSON(text []byte, value any) []byte {
	encoded, _ := json.Marshal(value) // rows hold nothing that JSON cannot
	return append(text, encoded...)
}

func claimOf(r *listing.Row) client.Claim { return client.Claim(listing.ClaimOf[client.Seconds](r)) }

package ledger

import (
	"github.com/ralock/ralock/internal/clock"
	"github.com/ralock/ralock/internal/lock"
)

// A node that is behind asks for one piece at a time, so that lock messages never
// queue behind more than one. The keeper need remember nothing of it: no batch is
// committed, and so its table stands still, until every active node is in step.

// maxRecent bounds the size of the batches that are kept for nodes that are a little behind.
const maxRecent = 2 << 20

// recent is the last batches that were applied, oldest first.
type recent struct {
	batches []*Batch
	size    int
}

func (r *recent) add(b *Batch) {
	r.batches = append(r.batches, b)
	r.size += b.size()
	for r.size > maxRecent {
		r.size -= r.batches[0].size()
		r.batches[0] = nil
		r.batches = r.batches[1:]
	}
}

// batchesAfter returns those that follow a number, if all of them are kept.
func (m *Machine) batchesAfter(applied uint64) ([]*Batch, bool) {
	kept := m.recent.batches
	if applied > m.head.Applied || m.head.Applied-applied > uint64(len(kept)) {
		return nil, false
	}
	return kept[len(kept)-int(m.head.Applied-applied):], true
}

// fetching is what has come so far. It replaces the copy all at once, since a
// half-made one could win an election by its era.
type fetching struct {
	piece uint64 // the one that is awaited

	table *table
	after Key

	batches []*Batch
	applied uint64
}

func (m *Machine) fetch() {
	if f := m.fetching; f != nil {
		m.sendToKeeper(Message{Kind: Fetch, Number: f.piece, Stamp: m.hello.Stamp, After: f.after, Applied: f.applied})
	}
}

func (m *Machine) onFetch(from lock.Peer, msg *Message) {
	batches, kept := m.batchesAfter(msg.Applied)
	piece := Message{Kind: Piece, Number: msg.Number, Whole: !kept || msg.Stamp.Era != m.hello.Stamp.Era}
	room := maxBatch
	fits := func(size int) bool {
		room -= size
		return room >= 0
	}
	if piece.Whole {
		for r := range recordsAfter(m.table.byKey, msg.After) {
			if !fits(r.size()) {
				break
			}
			piece.Records = append(piece.Records, r)
		}
	} else {
		for _, b := range batches {
			if !fits(b.size()) {
				break
			}
			piece.Batches = append(piece.Batches, b)
		}
	}
	if fits(m.head.Pending.size()) {
		head := m.head
		piece.Head = &head
	}
	m.send(from, piece)
}

func (m *Machine) onPiece(msg *Message, now clock.Time) {
	f := m.fetching
	if f == nil || msg.Number != f.piece {
		return
	}
	f.piece++
	if msg.Whole && f.table == nil {
		f.table = newTable()
	}
	for _, r := range msg.Records {
		f.table.add(r)
		f.after = r.Key()
	}
	for _, b := range msg.Batches {
		f.batches = append(f.batches, b)
		f.applied = b.Number
	}
	if msg.Head == nil {
		m.fetch()
	} else {
		m.catchUp(f, msg.Head, now)
	}
}

func (m *Machine) catchUp(f *fetching, head *Head, now clock.Time) {
	m.setPending(nil, 0)
	for _, b := range f.batches {
		m.setPending(b, 0) // for the names that it changes
		m.apply(b, now)
	}
	if f.table != nil {
		m.table, m.recent, m.Replaced = f.table, recent{}, true
		m.setTime(head.Time, now)
		m.disk.startOver()
	}
	m.head = Head{Era: head.Era, Applied: head.Applied, Epoch: head.Epoch, Time: head.Time}
	m.setPending(head.Pending, head.Proposed)
	m.fetching, m.inStep = nil, true
	m.saveNow()
	m.accept()
}

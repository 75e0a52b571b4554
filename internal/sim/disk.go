package sim

import (
	"time"

	"github.com/ralock/ralock/membership"
)

// write takes a disk's time. A crash can come before the write lands, or between
// that and the agent's hearing of it. While the disk is full, it only fails.
func (h *host) write(busy *bool, land, hear func()) {
	w := h.world
	*busy = true
	took := w.upTo(h.diskTime)
	if h.diskFull {
		h.at(w.now + 250*time.Millisecond).do = func() { *busy = false }
		return
	}
	h.at(w.now + took/2).do = land
	h.at(w.now + took).do = func() {
		*busy = false
		hear()
	}
}

func (h *host) save() {
	state, _ := h.site.Members.Unsaved()
	h.write(&h.saving, func() { h.disk = state }, func() { h.site.Update(h.now(), (*membership.Machine).Saved) })
}

func (h *host) saveLedger() {
	delta, _ := h.site.Ledger.Unsaved()
	h.write(&h.savingLedger, func() { h.records.Apply(delta) }, func() { h.site.LedgerSaved(h.now()) })
}

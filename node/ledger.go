package node

import (
	"context"
	"fmt"
	"time"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/core"
	"github.com/ralock/ralock/internal/ledger"
	"github.com/ralock/ralock/internal/store"
)

// ledgerState is what the node keeps for storing its ledger.
type ledgerState struct {
	ledgerFile  *store.LedgerWriter // only for saveLedger, and then for closeDir
	ledgerSaves chan struct{}       // wakes saveLedger

	// The node's mutex guards the rest.
	ledgerErr     error
	ledgerWriting time.Time // since when, or zero
	wholeLedgers  int       // how many times it has been written whole
}

// saveLedger writes the ledger whenever it changes. It is apart from saveChanges, so
// that a vote never waits behind a large table. While it fails, the node carries on
// in memory, and does not count among the majority that must store each change.
func (n *Node) saveLedger() {
	probe := time.NewTicker(probeEvery)
	defer probe.Stop()
	for n.ctx.Err() == nil {
		select {
		case <-n.ledgerSaves:
		case <-probe.C:
			if n.ledgerFile.IsGone() {
				n.apply(func(core.Now) { n.site.Ledger.SaveWhole() })
			}
		case <-n.ctx.Done():
		}
		for n.ctx.Err() == nil {
			began := time.Now()
			if n.writeLedger() == nil {
				break
			}
			sleep(n.ctx, max(retryEvery, 5*min(time.Since(began), time.Second))) // a large table takes long to fail
		}
	}
}

func (n *Node) writeLedger() error {
	n.mu.Lock()
	if !n.site.Ledger.Dirty() {
		n.mu.Unlock()
		return nil
	}
	delta := n.unsavedLedgerLocked()
	n.ledgerWriting = time.Now()
	n.mu.Unlock()

	err := n.ledgerFile.Save(delta)
	n.apply(func(now core.Now) {
		n.noteLedgerWriteLocked(err)
		if err == nil && delta.Whole {
			n.wholeLedgers++
		}
		if err == nil {
			n.site.LedgerSaved(now)
		}
	})
	return err
}

func (n *Node) unsavedLedgerLocked() ledger.Delta {
	if n.ledgerFile.NeedsWhole() {
		n.site.Ledger.SaveWhole()
	}
	delta, _ := n.site.Ledger.Unsaved()
	return delta
}

// rewriteLedger stores the copy anew, so that the next process is sure to find it sound.
func (n *Node) rewriteLedger(ctx context.Context) error {
	var before int
	var problem error
	n.apply(func(core.Now) {
		before = n.wholeLedgers
		n.site.Ledger.SaveWhole()
	})
	err := n.await(ctx, func() bool {
		problem = n.ledgerProblemLocked()
		return problem != nil || n.wholeLedgers > before
	})
	if problem != nil {
		return fmt.Errorf("its disk is failing: %w", problem)
	}
	return err
}

func (n *Node) noteLedgerWriteLocked(err error) {
	switch {
	case err != nil && n.ledgerErr == nil:
		n.later(func() {
			n.log.Error().Err(err).Msg("this node cannot store durable holds until its disk works again; they need a majority that can")
		})
	case err == nil && n.ledgerErr != nil:
		n.later(func() { n.log.Info().Msg("this node stores durable holds again") })
	}
	n.ledgerErr, n.ledgerWriting = err, time.Time{}
}

// ledgerProblemLocked returns why the node does not store the ledger, if it does not.
func (n *Node) ledgerProblemLocked() error {
	if !n.ledgerWriting.IsZero() && time.Since(n.ledgerWriting) > hungAfter {
		return fmt.Errorf("a write of the ledger has not finished in %v", hungAfter)
	}
	return n.ledgerErr
}

// closeLedger stores the last batch that was applied, which nothing had to wait for.
func (n *Node) closeLedger() error {
	defer n.ledgerFile.Close()
	gone := n.ledgerFile.IsGone()
	if gone {
		n.ledgerFile.Close()
	}
	n.mu.Lock()
	if _, changed := n.site.Ledger.Unsaved(); !changed && !gone || n.left || n.err != nil {
		n.mu.Unlock()
		return nil
	}
	delta := n.unsavedLedgerLocked()
	n.mu.Unlock()
	return n.ledgerFile.Save(delta)
}

func (n *Node) ledgerStatusLocked() client.LedgerStatus {
	l := n.site.Ledger.Status()
	s := client.LedgerStatus{
		Holds: l.Records, Marks: l.Marks, Bytes: l.Bytes, InStep: l.InStep, Batches: l.Applied, Waiting: l.Requests,
		AwaitsSurvivors: n.site.Ledger.AwaitsSurvivors(),
		Used:            max(float64(l.Records)/ledger.MaxRecords, float64(l.Marks)/ledger.MaxMarks, float64(l.Bytes)/ledger.MaxBytes),
	}
	if l.Keeper != 0 {
		p, _ := n.view.Find(l.Keeper)
		s.Keeper = n.view.Members[p].Name
	}
	if err := n.ledgerProblemLocked(); err != nil {
		s.Error = err.Error()
	}
	return s
}

package main

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"sync"
	"time"
)

var origin = time.Now()

// now is the one clock of all histories.
func now() time.Duration { return time.Since(origin) }

// A span is the time that one holder worked under one lock.
type span struct {
	Name       string
	Also       []string `json:",omitempty"`
	Host       string
	Style      style
	Shared     bool   `json:",omitempty"`
	Limit      int    `json:",omitempty"`
	Slot       int    `json:",omitempty"`
	Token      uint64 `json:",omitempty"`
	Start, End time.Duration
	Lost       bool      `json:",omitempty"`
	Wall       time.Time // of Start, to find it in the logs
	Launched   time.Time // when the holder began to ask
}

func (s *span) names() []string { return append([]string{s.Name}, s.Also...) }

func (s *span) sharesName(other *span) bool {
	return slices.ContainsFunc(s.names(), func(name string) bool { return slices.Contains(other.names(), name) })
}

// A history records spans from the holders' side; no agent has a say in it.
type history struct {
	mu   sync.Mutex
	all  []*span
	open map[*span]func() (gone bool)
}

// enter starts s, unless its holder is gone already.
//
// A killed command cannot say so, and its successor can enter before anyone
// has noticed. So each entry first looks at who is still there.
func (h *history) enter(s *span, gone func() bool) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	for other, gone := range h.open {
		if other.sharesName(s) && gone() {
			h.endLocked(other, now(), true)
		}
	}
	s.Start, s.Wall = now(), time.Now()
	if gone() {
		return false
	}
	if h.open == nil {
		h.open = map[*span]func() bool{}
	}
	h.open[s] = gone
	h.all = append(h.all, s)
	return true
}

// end ends s, if it has not been seen gone before.
func (h *history) end(s *span, lost bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.endLocked(s, now(), lost)
}

func (h *history) endLocked(s *span, at time.Duration, lost bool) {
	if h.open[s] != nil {
		s.End, s.Lost = at, lost
		delete(h.open, s)
	}
}

// spans ends the history.
func (h *history) spans() (spans []span) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range h.all {
		h.endLocked(s, now(), false)
		spans = append(spans, *s)
	}
	return spans
}

func writeHistory(path string, spans []span) error {
	var text bytes.Buffer
	lines := json.NewEncoder(&text)
	for _, s := range spans {
		if err := lines.Encode(s); err != nil {
			return err
		}
	}
	return os.WriteFile(path, text.Bytes(), 0o644)
}

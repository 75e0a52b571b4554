package lock

import (
	"iter"
	"math/bits"
)

// MaxPeers bounds the size of a cluster.
const MaxPeers = 256

// Peer is a member's position in a view. Members are sorted by id, so the
// lower Peer is the lower id in every view.
type Peer uint8

// Set is a set of peers. The zero Set is empty, and sets compare with ==.
type Set [MaxPeers / 64]uint64

func (s *Set) Add(p Peer)     { s[p/64] |= 1 << (p % 64) }
func (s *Set) Remove(p Peer)  { s[p/64] &^= 1 << (p % 64) }
func (s Set) Has(p Peer) bool { return s[p/64]&(1<<(p%64)) != 0 }
func (s Set) Empty() bool     { return s[0]|s[1]|s[2]|s[3] == 0 }

// Minus returns the peers of s that are not in t.
func (s Set) Minus(t Set) Set {
	return Set{s[0] &^ t[0], s[1] &^ t[1], s[2] &^ t[2], s[3] &^ t[3]}
}

// Len returns the number of peers in s.
func (s Set) Len() (n int) {
	for _, word := range s {
		n += bits.OnesCount64(word)
	}
	return n
}

// All yields the peers in ascending order.
func (s Set) All() iter.Seq[Peer] {
	return func(yield func(Peer) bool) {
		for i, word := range s {
			for ; word != 0; word &= word - 1 {
				if !yield(Peer(i*64 + bits.TrailingZeros64(word))) {
					return
				}
			}
		}
	}
}

// FirstPeers returns the set of peers 0 to n-1.
func FirstPeers(n int) (s Set) {
	for p := range n {
		s.Add(Peer(p))
	}
	return s
}

// Union returns the peers that are in s or t.
func (s Set) Union(t Set) Set { return Set{s[0] | t[0], s[1] | t[1], s[2] | t[2], s[3] | t[3]} }

// Intersect returns the peers that are in both s and t.
func (s Set) Intersect(t Set) Set { return Set{s[0] & t[0], s[1] & t[1], s[2] & t[2], s[3] & t[3]} }

package core

import "slices"

// AppendClaims appends all claims, oldest first. With room for them it allocates nothing.
func (s *Site) AppendClaims(claims []*Claim) []*Claim {
	for c := range s.claims.All() {
		if c.isListed() {
			claims = append(claims, c)
		}
	}
	return claims
}

// Waiting returns the client's ids of the session's waiters, the newest first.
func (s *Session) Waiting() (ids []uint64) {
	for id, c := range s.claims {
		if c.waits() {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	slices.Reverse(ids)
	return ids
}

// Attempt returns which of its client's connections a session is, or 0 if the client cannot resume.
func (s *Session) Attempt() uint64 { return s.attempt }

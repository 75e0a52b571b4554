package core

// AppendClaims appends all claims, oldest first. With room for them it allocates nothing.
func (s *Site) AppendClaims(claims []*Claim) []*Claim {
	for c := range s.claims.All() {
		if c.isListed() {
			claims = append(claims, c)
		}
	}
	return claims
}

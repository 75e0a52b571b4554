package listing

// Company is holders of one name that can hold it together. The zero Company is empty.
type Company struct {
	occupied, exclusive bool
	slots               map[int]bool
}

// Admit adds a holder, unless it conflicts with one that is there.
func (c *Company) Admit(r *Row) bool {
	if c.exclusive || c.occupied && r.Mode == Exclusive || r.Mode == Limited && c.slots[r.Slot] {
		return false
	}
	c.occupied, c.exclusive = true, r.Mode == Exclusive
	if r.Mode == Limited {
		if c.slots == nil {
			c.slots = map[int]bool{}
		}
		c.slots[r.Slot] = true
	}
	return true
}

package history

// Clock orders runs across members whose wall clocks disagree. Each follows the
// clock that is furthest ahead of those it has heard from. Otherwise the runs of a
// host that was once a year ahead would stay the newest, and push out all later ones.
type Clock struct {
	lead   int64 // over the wall clock
	latest int64
}

// Next returns a reading above all that were returned or observed.
func (c *Clock) Next(wall int64) int64 {
	c.Observe(c.latest+1, wall)
	c.latest = wall + c.lead
	return c.latest
}

// Observe takes note of another member's reading.
func (c *Clock) Observe(reading, wall int64) {
	c.lead = max(c.lead, reading-wall)
	c.latest = max(c.latest, reading)
}

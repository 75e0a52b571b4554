package awake

// There is no polling on macOS, where nobody has measured whether it pays.
type bell struct{}

func newBell() (*bell, error)       { return nil, nil }
func (*bell) ringWhile(func() bool) {}
func (*bell) close()                {}
func yield()                        {}

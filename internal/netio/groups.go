package netio

// PeerGroups asks the kernel for the groups, primary and supplementary, that the
// other end of a Unix connection had when it connected.
func (s *Socket) PeerGroups() (gids []uint32) {
	_ = s.raw.Control(func(fd uintptr) { gids = peerGroups(int(fd)) })
	return gids
}

package history

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/crc32"

	"github.com/ralock/ralock/membership"
)

// On the disk and between members, a line is a checksum, a space, JSON and a newline.
// The checksum starts from the cluster's id, so a data directory that joins another
// cluster brings no runs along.

const (
	// MaxText bounds the text of one line.
	MaxText = 32 << 10
	// maxOrder is far beyond any clock, and leaves a [Clock] room to count on.
	maxOrder = 1 << 62
)

// Append adds a line's text.
func (l *Line) Append(text []byte, cluster membership.ID) []byte {
	body, _ := json.Marshal(l) // it has only strings and integers
	return fmt.Appendf(text, "%s %s\n", checksum(body, cluster), body)
}

// Parse reads one line, without its newline. It reports false for a damaged one.
func Parse(text []byte, cluster membership.ID) (l Line, ok bool) {
	sum, body, _ := bytes.Cut(text, []byte(" "))
	if len(text) > MaxText || string(sum) != checksum(body, cluster) || json.Unmarshal(body, &l) != nil {
		return Line{}, false
	}
	return l, l.Name != "" && l.Order >= 0 && l.Order < maxOrder
}

func checksum(body []byte, cluster membership.ID) string {
	return fmt.Sprintf("%08x", crc32.Update(uint32(cluster), crc32.IEEETable, body))
}

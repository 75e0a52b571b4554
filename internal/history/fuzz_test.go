package history

import (
	"bytes"
	"fmt"
	"testing"
)

func FuzzLines(f *testing.F) {
	const cluster = 7
	f.Add([]byte(`{"id":1,"name":"a","also":"b\nc","start":{"order":1,"host":"h"},"report":{"outcome":"running"}}
{"id":1,"name":"a","start":{"order":2,"resumed":true},"report":{"outcome":"done","at":3,"status":0}}
{"id":2,"name":"build-1","report":{"outcome":"unused"}}`))
	f.Fuzz(func(t *testing.T, bodies []byte) {
		var table Table
		for body := range bytes.SplitSeq(bodies, []byte("\n")) {
			// The checksum is made to fit, or hardly any input would reach the decoder.
			line, ok := Parse(fmt.Appendf(nil, "%s %s", checksum(body, cluster), body), cluster)
			if !ok {
				continue
			}
			table.Add(line)
			text := bytes.TrimSuffix(line.Append(nil, cluster), []byte("\n"))
			if again, ok := Parse(text, cluster); len(text) <= MaxText && (!ok || again != line) {
				t.Errorf("%+v came back as %+v", line, again)
			}
		}
		kept := 0
		for range table.Since(0) {
			kept++
		}
		if kept != table.Len() {
			t.Errorf("the table counts %d lines, and has %d", table.Len(), kept)
		}
	})
}

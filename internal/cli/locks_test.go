package cli

import (
	"bufio"
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/frame"
	"github.com/ralock/ralock/internal/ipc"
	"github.com/ralock/ralock/internal/listing"
)

func TestLockTableCannotDriveTheTerminal(t *testing.T) {
	var text strings.Builder
	out := bufio.NewWriter(&text)
	table := newLockTable(out)
	err := table.add(&client.LockInfo{
		Name:    "db\u202e",
		Holders: []client.Claim{{Host: "a", PID: 7, Command: "x\x1b[2J\n", Mode: "exclusive", Age: 61.26, Token: 9, Label: "a\u202eb"}},
		Waiters: []client.Claim{{Host: "b", PID: 8, User: "ann", Command: "y", Mode: "limit", Limit: 2, Age: 1.26, WaitsFor: []string{"a"}}},
	})
	table.end(nil, false)
	out.Flush()
	want := `LOCK        STATE    MODE       HOST  PID  USER  COMMAND       AGE   TOKEN  WAITS FOR  SLOT  EXPIRES  OWNER  LABEL
"db\u202e"  held     exclusive  a     7    -     "x\x1b[2J\n"  1m1s  9      -          -     -        -      "a\u202eb"
"db\u202e"  waiting  limit=2    b     8    ann   y             1.3s  -      a          -     -        -      -
`
	if err != nil || text.String() != want {
		t.Errorf("got %v and\n%s", err, &text)
	}
}

// scriptedAgent answers one call with rows, and hangs up.
func scriptedAgent(t *testing.T, rows ...listing.Row) (socket string) {
	dir, _ := os.MkdirTemp("", "cli") // t.TempDir can be too long for a socket
	t.Cleanup(func() { os.RemoveAll(dir) })
	listener, err := net.Listen("unix", filepath.Join(dir, "sock"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		commands, call := frame.NewReader(conn), ipc.Command{}
		_ = commands.Read(&call)
		_ = frame.Write(conn, &ipc.Event{Kind: ipc.Welcome, ID: ipc.Version})
		for call.Op != ipc.OpCall && commands.Read(&call) == nil {
		}
		for _, row := range rows {
			_ = frame.Write(conn, &ipc.Event{Kind: ipc.Part, ID: call.ID, Text: string(row.Append(nil))})
		}
	}()
	return listener.Addr().String()
}

func TestAPartialListIsPrintedAndFails(t *testing.T) {
	holder := listing.Row{Kind: listing.Holder, Key: listing.Key{Name: "job"}, Label: "a\u202e\U000e0041b"}
	for field, rows := range map[string][]listing.Row{
		`"incomplete": true`: {holder},
		`"silent": ["n2"]`:   {holder, {Kind: listing.End, Hosts: []string{"n2"}}},
	} {
		code, out, _ := typed("locks", "--json", "--socket", scriptedAgent(t, rows...))
		var got client.Listing
		if err := json.Unmarshal([]byte(out), &got); err != nil || code != exitUnavailable || !strings.Contains(out, field) {
			t.Fatalf("status %d, %v:\n%s", code, err, out)
		}
		if got.Locks[0].Holders[0].Label != holder.Label || strings.Contains(out, "\u202e") {
			t.Errorf("the label is not kept as plain text:\n%s", out)
		}
		if code, out, _ := typed("locks", "--socket", scriptedAgent(t, rows...)); code != exitUnavailable || !strings.Contains(out, "job") {
			t.Errorf("status %d:\n%s", code, out)
		}
	}
}

func TestAnEmptySelectorDoesNotBreakEveryHolder(t *testing.T) {
	for _, flag := range []string{"--token=", "--token=0", "--token=x", "--host="} {
		if code, _, text := typed("break", "--socket", filepath.Join(t.TempDir(), "none"), flag, "job"); code != exitUsage {
			t.Errorf("%s: status %d: %s", flag, code, text)
		}
	}
}

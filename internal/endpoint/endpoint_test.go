package endpoint

import (
	"fmt"
	"testing"
)

func TestFlagsComeBeforeVariablesAndServersBeforeTheSocket(t *testing.T) {
	t.Setenv("RALOCK_SOCKET", "/variable.sock")
	t.Setenv("RALOCK_KEY_FILE", "/cluster.key")
	for _, test := range []struct {
		flags          Endpoint
		variable, want string
	}{
		{Endpoint{}, "", "/variable.sock []"},
		{Endpoint{}, "a,b", " [a,b]"},
		{Endpoint{KeyFile: "key"}, "a,b", " [a,b]"},
		{Endpoint{Socket: "/flag.sock"}, "a,b", "/flag.sock []"},
		{Endpoint{Servers: []string{"c"}}, "a,b", " [c]"},
		{Endpoint{Socket: "/flag.sock", Servers: []string{"c"}}, "", "refused"},
		{Endpoint{Socket: "/flag.sock", KeyFile: "key"}, "a,b", "refused"},
		{Endpoint{KeyFile: "key"}, "", "refused"},
	} {
		t.Setenv("RALOCK_SERVER", test.variable)
		got := "refused"
		if found, _ := test.flags.Find(); test.flags.Check() == nil {
			got = fmt.Sprint(found.Socket, " ", found.servers())
		}
		if got != test.want {
			t.Errorf("%+v with RALOCK_SERVER=%s: got %q, want %q", test.flags, test.variable, got, test.want)
		}
	}
}

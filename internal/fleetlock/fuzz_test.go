package fleetlock

import (
	"strings"
	"testing"

	"github.com/ralock/ralock/internal/ipc"
)

func FuzzBody(f *testing.F) {
	f.Add(body("a", "workers"))
	f.Add(body("a\nb", "../workers"))
	f.Add(`{"client_params": {"id": 1}}`)
	server := Server{Groups: Groups{"workers": 2}}
	f.Fuzz(func(t *testing.T, text string) {
		request, refusal := server.readRequest(strings.NewReader(text))
		if refusal != nil {
			if refusal.status != 400 {
				t.Errorf("refused with %+v", refusal)
			}
			return
		}
		if request.Name != "fleetlock/workers" || request.Limit != 2 || ipc.CheckOwner(request.Owner) != nil {
			t.Errorf("it asks for %+v", request)
		}
	})
}

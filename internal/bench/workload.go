// Package bench puts load on any lock service and measures it. It serves
// both `ralock bench` and the comparison with other systems.
package bench

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// The most that a workload may use.
const (
	MaxClients = 48
	MaxNames   = 1000
)

// Workload is a number of clients that each lock and unlock, over and over.
type Workload struct {
	Name    string
	Clients int
	Names   int           // to pick from at random; 0 is a new name each time
	Hold    time.Duration // busy work under the lock
	Limit   int           // holders that a name admits at once
}

// The standard workloads.
var (
	Repeat    = Workload{Name: "repeat", Clients: 1, Names: 1, Limit: 1}
	Fresh     = Workload{Name: "fresh", Clients: 1, Limit: 1}
	Contended = Workload{Name: "contended", Clients: 3, Names: 1, Limit: 1}
	Crowded   = Workload{Name: "crowded", Clients: 24, Names: 1, Limit: 1}
	Spread    = Workload{Name: "spread", Clients: MaxClients, Names: MaxNames, Limit: 1}
	Handoff   = Workload{Name: "handoff", Clients: 3, Names: 1, Limit: 1, Hold: 200 * time.Microsecond}

	Standard = []Workload{Repeat, Fresh, Contended, Crowded, Spread, Handoff}
)

// Names lists the standard workloads.
func Names() (names []string) {
	for _, w := range Standard {
		names = append(names, w.Name)
	}
	return names
}

// Find returns the standard workload of that name.
func Find(name string) (Workload, error) {
	i := slices.Index(Names(), name)
	if i < 0 {
		return Workload{}, fmt.Errorf("there is no workload %q; choose from %s", name, strings.Join(Names(), ", "))
	}
	return Standard[i], nil
}

// Contends reports whether all clients want the same name, which is when
// fairness and the gap between holders mean something.
func (w Workload) Contends() bool { return w.Clients > 1 && w.Names == 1 }

// About describes w in a few words.
func (w Workload) About() string {
	about := plural(w.Clients, "client") + ", "
	if w.Names == 0 {
		about += "a new name each time"
	} else {
		about += plural(w.Names, "name")
	}
	if w.Hold > 0 {
		about += ", held for " + Time(w.Hold)
	}
	return about
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Count(n) + " " + noun
}

package founding

import (
	"fmt"
	"strings"
)

// The reasons to wait, as an operator reads them in the log and in `ralock status`.

func silent(cause error) error {
	return fmt.Errorf("founding waits for every address of --join to answer, since any could be a member (%w); "+
		"start those agents, or take them out of --join or DNS", cause)
}

func tooFew(agents []Report, size int) error {
	return fmt.Errorf("founding takes %d agents, and --join leads to %d (%s); start the others, or add them to --join or DNS",
		size, len(agents), listed(names(agents)))
}

func tooMany(agents []Report, size int) error {
	return fmt.Errorf("founding takes exactly %d agents, and --join leads to %d (%s); "+
		"stop the surplus and take it out of --join or DNS until there is a cluster, or raise --bootstrap-expect on all",
		size, len(agents), listed(names(agents)))
}

func otherTerms(other Report, own Terms) error {
	if other.Terms.Size == 0 {
		return fmt.Errorf("%s at %s has neither a cluster nor --bootstrap-expect; give all founders the same settings", other.Name, other.Addr)
	}
	return fmt.Errorf("%s at %s would found with %s, and this agent with %s; give all founders the same settings",
		other.Name, other.Addr, flags(other.Terms), flags(own))
}

func namesakes(a, b Report) error {
	return fmt.Errorf("the agents at %s and %s are both named %s; give each its own --name", a.Addr, b.Addr, a.Name)
}

func cloned(a, b Report) error {
	return fmt.Errorf("the agents at %s and %s have copies of one data directory; wipe both, and leave it out of the image", a.Addr, b.Addr)
}

func otherHosts(agreed, found []string) error {
	return fmt.Errorf("this agent agreed to found a cluster of %s, which may exist, and --join now leads to %s; "+
		"bring the former back or, if none of them has a cluster, wipe this agent's data directory and start it again",
		listed(agreed), listed(found))
}

func notAgreed(undecided []Report) error {
	return fmt.Errorf("founding waits for the agreement of %s; if this lasts, `ralock status` there says why", listed(names(undecided)))
}

func flags(t Terms) string {
	return fmt.Sprintf("--bootstrap-expect %d --lease %v --algorithm %s", t.Size, t.Lease, t.Algorithm)
}

func listed(names []string) string {
	const most = 10
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

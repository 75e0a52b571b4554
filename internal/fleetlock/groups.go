package fleetlock

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/ralock/ralock/internal/ipc"
)

// lockPrefix and a group's name make the name of its semaphore.
const lockPrefix = "fleetlock/"

// Groups says how many hosts of each group may reboot at once.
type Groups map[string]int

// ParseGroups reads items of the form NAME=K.
func ParseGroups(items []string) (Groups, error) {
	if len(items) == 0 {
		return nil, nil
	}
	groups := Groups{}
	for _, item := range items {
		name, number, _ := strings.Cut(item, "=")
		name = strings.TrimSpace(name)
		limit, err := strconv.Atoi(strings.TrimSpace(number))
		switch {
		case err != nil || limit < 1 || limit > ipc.MaxLimit:
			return nil, fmt.Errorf("%q is not a group and a number from 1 to %d, such as workers=2", item, ipc.MaxLimit)
		case !isGroupName(name):
			return nil, fmt.Errorf("the name of the group in %q must be %s", item, groupRule)
		case groups[name] != 0:
			return nil, fmt.Errorf("the group %q is given twice", name)
		}
		groups[name] = limit
	}
	return groups, nil
}

const (
	maxGroupName = 255
	groupRule    = "1 to 255 ASCII letters, digits, dots and dashes"
)

func isGroupName(name string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-"
	return name != "" && len(name) <= maxGroupName && strings.Trim(name, allowed) == ""
}

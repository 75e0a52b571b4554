package node

import (
	"os/user"
	"strconv"
	"sync"
)

var userNames sync.Map // by uid

// userName may ask a directory service, so it is never called under the mutex.
func userName(uid int) string {
	if name, ok := userNames.Load(uid); ok {
		return name.(string)
	}
	name := strconv.Itoa(uid)
	if u, err := user.LookupId(name); err == nil {
		name = u.Username
	}
	userNames.Store(uid, name)
	return name
}

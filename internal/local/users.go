package local

import (
	"context"
	"os/exec"
	"os/user"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/ralock/ralock/internal/ipc"
)

var userNames sync.Map // by uid

// UserName may ask a directory service, so never call it under a mutex.
func UserName(uid int) string {
	if name, ok := userNames.Load(uid); ok {
		return name.(string)
	}
	name := strconv.Itoa(uid)
	if u, err := user.LookupId(name); err == nil {
		name = u.Username
	} else if entry := directoryEntry("passwd", name); entry != nil {
		name = entry[0]
	}
	name = ipc.ProgramName(name)
	userNames.Store(uid, name)
	return name
}

// GroupID takes a group's name or number.
func GroupID(group string) (gid uint32, found bool) {
	if g, err := user.LookupGroup(group); err == nil {
		group = g.Gid
	} else if entry := directoryEntry("group", group); entry != nil {
		group = entry[2]
	}
	id, err := strconv.ParseUint(group, 10, 32)
	return uint32(id), err == nil
}

// directoryEntry returns the fields of a user or group, or nil. Without cgo,
// package user reads only the files in /etc.
func directoryEntry(database, key string) []string {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	line, err := exec.CommandContext(ctx, "getent", "--", database, key).Output()
	if fields := strings.Split(string(line), ":"); err == nil && len(fields) > 2 {
		return fields
	}
	return nil
}

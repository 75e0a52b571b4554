package socket

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/ralock/ralock/internal/hint"
)

// CheckSuccessor returns why a restarted agent could not serve, at path and to group,
// the clients of the one that listens at running.
func CheckSuccessor(running, path, group string) error {
	if filepath.Clean(path) != filepath.Clean(running) {
		return hint.Add(fmt.Errorf("the socket would move from %s to %s, where its holders would not find it", running, path),
			"that takes a stop and a start")
	}
	s := spec{path: path, group: group}
	if group != "" {
		gid, err := lookupGroup(group)
		if err != nil {
			return err
		}
		s.gid = gid
	}
	// A plain file beside the socket stands in for it.
	trial, err := os.CreateTemp(filepath.Dir(path), ".trial")
	if err != nil {
		return s.cannotListen(err)
	}
	defer os.Remove(trial.Name())
	defer trial.Close()
	s.path = trial.Name()
	return s.setPermissions()
}

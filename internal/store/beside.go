package store

import (
	"os"
	"path/filepath"
)

const probeFile = "probe"

// Beside returns a directory that a running agent has locked, for the check of a
// restart. It may be read and probed, but not saved to or closed.
func Beside(path string) *Dir { return &Dir{path: path} }

// Probe returns why a file cannot be stored in the directory.
func (d *Dir) Probe() error {
	path := filepath.Join(d.path, probeFile)
	if err := d.write(path, make([]byte, 4096)); err != nil {
		return err
	}
	return os.Remove(path)
}

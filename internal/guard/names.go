package guard

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ralock/ralock/client"
	"github.com/ralock/ralock/internal/ipc"
)

// NamesOf returns every name that a job takes, sorted. A name that is a path
// brings the file's real path along, so that two spellings of one file exclude
// each other, as under flock. A semaphore has only the one name.
func NamesOf(lock client.Request) []string {
	typed := append([]string{lock.Name}, lock.Also...)
	names := slices.Clone(typed)
	for _, name := range typed {
		if lock.Limit > 0 || !isPath(name) {
			continue
		}
		path, err := realPath(name)
		if err != nil {
			continue // the working directory is gone, so the name leads to no file
		}
		if ipc.CheckName(path) != nil {
			path = digest(path)
		}
		names = append(names, path)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func isPath(name string) bool {
	return strings.HasPrefix(name, "/") || strings.HasPrefix(name, "./") || strings.HasPrefix(name, "../")
}

// digest stands in for a text that is too long, or unfit to be a name.
func digest(text string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(text))) }

// realPath returns the absolute path, without symbolic links, of the file that
// path names or would create. [filepath.EvalSymlinks] needs the file to exist,
// and the result must not change when a link's target is created.
func realPath(path string) (string, error) {
	if !filepath.IsAbs(path) {
		dir, err := os.Getwd()
		if err != nil {
			return "", err
		}
		path = dir + "/" + path // Join would cancel ".." against a link
	}
	const maxLinks = 40 // as in Linux; it ends a loop of links
	resolved, links := "/", 0
	for path != "" {
		var step string
		step, path, _ = strings.Cut(path, "/")
		next := filepath.Join(resolved, step)
		target, err := os.Readlink(next)
		if err != nil || links == maxLinks {
			resolved = next
			continue
		}
		links++
		path = target + "/" + path
		if filepath.IsAbs(target) {
			resolved = "/"
		}
	}
	return resolved, nil
}

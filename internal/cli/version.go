package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// version is set by the linker in a release.
var version string

// buildVersion falls back on the module's version, which the Go tool derives
// from the tag or the commit.
func buildVersion() string {
	name := version
	if name == "" {
		if build, ok := debug.ReadBuildInfo(); ok {
			name = build.Main.Version
		}
	}
	return fmt.Sprintf("%s (%s, %s/%s)", name, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

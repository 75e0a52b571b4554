package ra_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// Within this module, the example could lean on internal packages unnoticed.
func TestTheExampleRunsInAnotherModule(t *testing.T) {
	root, err := filepath.Abs("..")
	if err != nil {
		t.Fatal(err)
	}
	example, err := os.ReadFile("example_test.go")
	if err != nil {
		t.Fatal(err)
	}
	dir, version := t.TempDir(), strings.TrimPrefix(strings.Fields(runtime.Version())[0], "go")
	for name, text := range map[string]string{
		"example_test.go": string(example),
		"go.mod":          "module other\ngo " + version + "\n",
		"go.work":         fmt.Sprintf("go %s\nuse .\nuse %q\n", version, root),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	test := exec.Command("go", "test", "-v", ".")
	test.Dir, test.Env = dir, append(os.Environ(), "GOFLAGS=")
	if out, err := test.CombinedOutput(); err != nil || !strings.Contains(string(out), "PASS: Example") {
		t.Errorf("%v\n%s", err, out)
	}
}

package guard

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ralock/ralock/client"
)

func TestPathsBringTheirRealPath(t *testing.T) {
	dir, _ := filepath.EvalSymlinks(t.TempDir())
	if err := os.MkdirAll(dir+"/real/deep", 0o755); err != nil {
		t.Fatal(err)
	}
	for link, target := range map[string]string{
		"link": "real", "jump": dir + "/real/deep", "dangling": "link/new", "loop": "loop", "odd": "a\nb",
	} {
		if err := os.Symlink(target, filepath.Join(dir, link)); err != nil {
			t.Fatal(err)
		}
	}
	t.Chdir(dir + "/jump") // $PWD keeps the link

	for name, path := range map[string]string{
		"job":                                  "",
		"real/job":                             "",
		dir + "/real":                          "",
		dir + "/loop":                          "",
		"./job":                                dir + "/real/deep/job",
		"../job":                               dir + "/real/job",
		dir + "//real/./":                      dir + "/real",
		dir + "/link/no/such":                  dir + "/real/no/such",
		dir + "/jump/../job":                   dir + "/real/job",
		dir + "/dangling":                      dir + "/real/new",
		dir + "/odd":                           digest(dir + "/a\nb"),
		"./" + strings.Repeat("n/", 510) + "n": digest(dir + "/real/deep/" + strings.Repeat("n/", 510) + "n"),
	} {
		want := []string{name}
		if path != "" {
			want = slices.Sorted(slices.Values([]string{name, path}))
		}
		if got := NamesOf(client.Request{Name: name}); !slices.Equal(got, want) {
			t.Errorf("%q takes %q, want %q", name, got, want)
		}
		if got := NamesOf(client.Request{Name: name, Also: []string{name}}); !slices.Equal(got, want) {
			t.Errorf("%q, given twice, takes %q, want %q", name, got, want)
		}
		if got := NamesOf(client.Request{Name: name, Limit: 2}); !slices.Equal(got, []string{name}) {
			t.Errorf("%q, with a limit, takes %q", name, got)
		}
	}
	if made, _ := os.ReadDir(dir + "/real"); len(made) != 1 {
		t.Errorf("files were created: %v", made)
	}
}

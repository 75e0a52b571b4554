package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

// A new dependency without a licence fails here, and not on the day of a release.
func TestEveryLinkedModuleHasANotice(t *testing.T) {
	works, err := listWorks([]string{"github.com/ralock/ralock"})
	if err != nil {
		t.Fatal(err)
	}
	var all string
	for _, w := range works[1:] { // some distributions move Go's own licence
		notice, err := w.notice()
		if err != nil {
			t.Error(err)
		}
		if strings.Contains(w.name, "/memberlist ") && !strings.Contains(notice, mozillaNote) {
			t.Errorf("%s lacks the offer of its source", w.name)
		}
		all += notice
	}
	for _, want := range []string{"/memberlist/@v/", "/!burnt!sushi/toml/@v/", "--- NOTICE"} {
		if !strings.Contains(all, want) {
			t.Errorf("the notices lack %q", want)
		}
	}
	if strings.Contains(all, "goleak") {
		t.Error("the notices name a module that only tests use")
	}
}

func TestNoticeCoversWhatIsLinked(t *testing.T) {
	root := t.TempDir()
	err := os.CopyFS(root, fstest.MapFS{
		"LICENSE.txt":         {Data: []byte("own terms\r\n")},
		"license.go":          {Data: []byte("not this")},
		"copied/LICENSE":      {Data: []byte("copied terms")},
		"copied/deep/code.go": {},
		"unused/LICENSE":      {Data: []byte("not this")},
	})
	if err != nil {
		t.Fatal(err)
	}
	w := work{root: root, dirs: []string{filepath.Join(root, "copied/deep")}}
	notice, err := w.notice()
	if err != nil || !strings.Contains(notice, "own terms\n") || !strings.Contains(notice, "copied terms") || strings.Contains(notice, "not this") {
		t.Errorf("got %v and\n%s", err, notice)
	}

	if err := os.Remove(filepath.Join(root, "LICENSE.txt")); err != nil {
		t.Fatal(err)
	}
	if _, err := w.notice(); err == nil {
		t.Error("a module without a licence of its own was let through")
	}
}

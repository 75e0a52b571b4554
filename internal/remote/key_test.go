package remote

import (
	"crypto/ed25519"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ralock/ralock/internal/clusterkey"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func ringOf(keys ...string) clusterkey.Ring { return must(clusterkey.Parse(strings.Join(keys, "\n"))) }

func fileOf(clusterKey string, rights Rights) string {
	return string(must(Issue(ringOf(clusterKey), rights)))
}

func TestAKeyFileMayBeSavedAnyWay(t *testing.T) {
	rights := Rights{Name: "ci", Prefix: "ci/é, \"x\" ", Expires: time.Date(2060, 1, 2, 3, 4, 5, 0, time.UTC)}
	file := fileOf(clusterkey.New(), rights)
	_, bare, _ := strings.Cut(file, "\n")
	for how, text := range map[string]string{
		"as printed":       file,
		"CRLF":             strings.ReplaceAll(file, "\n", "\r\n"),
		"BOM":              "\uFEFF" + bare,
		"no final newline": strings.TrimSpace(file),
		"stray spaces":     "\n\n " + strings.ReplaceAll(file, "\n", " \t\n    "),
		"on one line":      strings.ReplaceAll(file, "\n", " "),
	} {
		if key, err := ParseKey(text); err != nil || key.Rights != rights {
			t.Errorf("%s: %v, %v", how, key, err)
		}
	}
}

func TestABadKeyFileIsExplainedAndNeverQuoted(t *testing.T) {
	ours := strings.SplitAfter(fileOf(clusterkey.New(), Rights{Name: "ci"}), "-----\n-----")
	theirs := strings.SplitAfter(fileOf(clusterkey.New(), Rights{Name: "ci"}), "-----\n-----")
	whole := strings.Join(ours, "")
	secret := strings.Split(ours[1], "\n")[1]
	for text, want := range map[string]string{
		"":                    "neither",
		clusterkey.New()[:40]: "neither",
		strings.Join(strings.Split(whole, ""), "\x00"): "UTF-8",
		whole[:len(whole)-100]:                         "has 1 and 1",
		whole + whole:                                  "has 4 and 2",
		ours[0] + theirs[1] + ours[2]:                  "damaged",
		ours[0] + ours[1] + theirs[2]:                  "damaged",
	} {
		if _, err := ParseKey(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret[30:]) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	for path, want := range map[string]string{
		"": "needs a key file", whole: "key itself", clusterkey.New(): "key itself",
		filepath.Join(t.TempDir(), "absent"): "no such file", t.TempDir(): "directory", os.DevNull: "neither",
	} {
		if _, err := ReadKey(path); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret[30:]) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestAKeyPrintsOnlyItsRights(t *testing.T) {
	key := must(ParseKey(clusterkey.New()))
	const want = `"cluster", for all names, with no expiry`
	if got := fmt.Sprintf("%v|%+v", key, *key); got != want+"|"+want {
		t.Error(got)
	}
}

func TestAClientKeyIsNoClusterKey(t *testing.T) {
	if _, err := clusterkey.Parse(fileOf(clusterkey.New(), Rights{Name: "ci"})); err == nil || !strings.Contains(err.Error(), "client key") {
		t.Error(err)
	}
}

func TestBadRightsAreNotSigned(t *testing.T) {
	for _, r := range []Rights{{}, {Name: "ci/root"}, {Name: "a b"}, {Name: strings.Repeat("n", 65)}, {Name: "ci", Prefix: "a\n"}, {Name: "ci", Prefix: "\xff"}} {
		if _, err := Issue(ringOf(clusterkey.New()), r); err == nil {
			t.Errorf("signed %v", r)
		}
	}
}

func FuzzParseKey(f *testing.F) {
	f.Add(clusterkey.New())
	f.Add(fileOf(clusterkey.New(), Rights{Name: "ci", Prefix: "ci/", Expires: time.Unix(1<<32, 0)}))
	f.Fuzz(func(t *testing.T, text string) {
		key, err := ParseKey(text)
		if err != nil {
			return
		}
		leaf := key.certificate.Leaf
		if !ed25519.Verify(key.authority, leaf.RawTBSCertificate, leaf.Signature) {
			t.Errorf("took the unsigned key %v", key)
		}
	})
}

package clusterkey

import (
	"fmt"
	"strings"
	"testing"
)

func TestAKeyFileMayBeSavedAnyWay(t *testing.T) {
	key := New()
	for _, text := range []string{key, key + "\n", key + "\r\n", "\uFEFF" + key, "\n  " + key + " \t\n\n", "# ours\n" + key + " # since May"} {
		if ring, err := Parse(text); err != nil || string(ring.File()) != key+"\n" {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestACommentEndsWithItsLine(t *testing.T) {
	first, second := New(), New()
	for _, end := range []string{"\n", "\r\n", "\r"} {
		ring, err := Parse(first + " # new" + end + second + end)
		if err != nil || string(ring.File()) != first+"\n"+second+"\n" {
			t.Errorf("lines that end in %q: %d keys, %v", end, len(ring.keys), err)
		}
	}
}

func TestAKeyIsNeverPrinted(t *testing.T) {
	key := New()
	for _, text := range []string{"", key[:40], key + key, "\n" + key + "!", strings.Repeat(key+"\n", maxKeys+1)} {
		if _, err := Parse(text); err == nil || strings.Contains(err.Error(), key[:8]) {
			t.Errorf("%q: %v", text, err)
		}
	}
	if ring, _ := Parse(key); fmt.Sprintf("%v %+v", ring, &ring) != "(cluster key) (cluster key)" {
		t.Error("a keyring prints its contents")
	}
}

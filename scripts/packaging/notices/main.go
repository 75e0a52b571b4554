// Command notices prints the licences of all the code of others that a build links.
// Its arguments are those of `go list`, and it heeds GOOS and GOARCH as that does.
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const preface = `ralock is under the Apache License 2.0. Its binary also contains the Go runtime
and the modules below, unmodified, each under the terms that follow its name.
`

const mozillaNote = `This module is under the Mozilla Public License 2.0. You may have its source code
under those terms, free of charge, from the address above.
`

// linked is a package, as `go list` describes it.
type linked struct {
	Dir    string
	Module *struct { // nil in the standard library
		Path, Version, Dir string
		Main               bool
		Replace            *struct{}
	}
}

// work is a module, or Go itself.
type work struct {
	name, source, root string
	dirs               []string // of the packages that are linked
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("notices: ")
	works, err := listWorks(os.Args[1:])
	if err != nil {
		log.Fatal(err)
	}
	text := preface
	for _, w := range works {
		notice, err := w.notice()
		if err != nil {
			log.Fatal(err)
		}
		text += notice
	}
	if _, err := fmt.Print(text); err != nil {
		log.Fatal(err)
	}
}

func goTool(args ...string) ([]byte, error) {
	command := exec.Command("go", args...)
	command.Stderr = os.Stderr
	return command.Output()
}

// listWorks returns Go, and then the modules by name.
func listWorks(args []string) ([]*work, error) {
	env, err := goTool("env", "GOVERSION", "GOROOT")
	if err != nil {
		return nil, err
	}
	version, root, _ := strings.Cut(strings.TrimSpace(string(env)), "\n")
	golang := &work{name: "Go " + strings.TrimPrefix(version, "go"), source: "https://go.dev/dl/", root: root}

	listing, err := goTool(append([]string{"list", "-deps", "-json=Dir,Module"}, args...)...)
	if err != nil {
		return nil, err
	}
	modules := map[string]*work{}
	for packages := json.NewDecoder(bytes.NewReader(listing)); packages.More(); {
		var p linked
		if err := packages.Decode(&p); err != nil {
			return nil, err
		}
		switch m := p.Module; {
		case m == nil:
			golang.dirs = append(golang.dirs, p.Dir)
		case m.Replace != nil:
			return nil, fmt.Errorf("%s is replaced in go.mod, so its published source is not what is linked", m.Path)
		case !m.Main:
			if modules[m.Path] == nil {
				modules[m.Path] = &work{name: m.Path + " " + m.Version, source: sourceOf(m.Path, m.Version), root: m.Dir}
			}
			modules[m.Path].dirs = append(modules[m.Path].dirs, p.Dir)
		}
	}
	works := []*work{golang}
	for _, path := range slices.Sorted(maps.Keys(modules)) {
		works = append(works, modules[path])
	}
	return works, nil
}

// sourceOf returns a module's archive at the Go module proxy, which outlasts its repository.
func sourceOf(path, version string) string {
	escape := func(capital string) string { return "!" + strings.ToLower(capital) }
	return "https://proxy.golang.org/" + regexp.MustCompile("[A-Z]").ReplaceAllStringFunc(path+"/@v/"+version, escape) + ".zip"
}

func (w *work) notice() (string, error) {
	files, err := w.legalFiles()
	if err != nil {
		return "", err
	}
	var texts, note string
	licensed := false
	for _, file := range files {
		text, err := os.ReadFile(filepath.Join(w.root, file))
		if err != nil {
			return "", err
		}
		texts += fmt.Sprintf("\n--- %s\n\n%s\n", file, strings.Trim(strings.ReplaceAll(string(text), "\r\n", "\n"), "\n"))
		if bytes.Contains(text, []byte("Mozilla Public License")) {
			note = mozillaNote
		}
		licensed = licensed || licenceName.MatchString(file)
	}
	if !licensed {
		return "", fmt.Errorf("%s has no licence file in %s, so it cannot be passed on", w.name, w.root)
	}
	return fmt.Sprintf("\n%s\n%s\nSource: %s\n%s%s", strings.Repeat("=", 80), w.name, w.source, note, texts), nil
}

var (
	licenceName = regexp.MustCompile(`(?i)^(licen[cs]e|copying)`)
	legalName   = regexp.MustCompile(`(?i)^(licen[cs]e|copying|copyright|notice|patents|authors)([-._].*)?$`)
)

// legalFiles looks beside and above each linked package, since a module may
// hold code that it copied from another. The paths are relative to the root.
func (w *work) legalFiles() ([]string, error) {
	dirs := map[string]bool{".": true}
	for _, dir := range w.dirs {
		dir, err := filepath.Rel(w.root, dir)
		if err != nil {
			return nil, err
		}
		for ; !dirs[dir]; dir = filepath.Dir(dir) {
			dirs[dir] = true
		}
	}
	var files []string
	for _, dir := range slices.Sorted(maps.Keys(dirs)) {
		entries, err := os.ReadDir(filepath.Join(w.root, dir))
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if name := entry.Name(); !entry.IsDir() && legalName.MatchString(name) && filepath.Ext(name) != ".go" {
				files = append(files, filepath.Join(dir, name))
			}
		}
	}
	return files, nil
}

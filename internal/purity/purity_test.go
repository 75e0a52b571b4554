// Package purity has only a test. It keeps I/O, clocks and goroutines out of the
// packages that the simulator runs, which could otherwise not replay a seed.
package purity

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/ralock/ralock/"

var pure = []string{
	"ra", "membership", "membership/founding", "internal/core", "internal/lease", "internal/lock", "internal/central",
	"internal/list", "internal/clock", "internal/ipc", "internal/frame", "internal/ledger", "internal/history", "internal/period",
}

// standard is what pure code may import of the standard library. The functions
// of io and bufio work only on what their caller gives them.
var standard = []string{
	"bufio", "bytes", "cmp", "container/heap", "crypto/sha256", "encoding", "encoding/binary", "encoding/json", "errors", "fmt", "hash/crc32", "io", "iter",
	"maps", "math", "math/bits", "reflect", "slices", "sort", "strconv", "strings", "time", "unicode", "unicode/utf8", "unsafe",
}

// exceptions are further imports that one package may have.
var exceptions = map[string][]string{
	// Both serve its encoding by reflection, which frame does not use.
	"github.com/vmihailenco/msgpack/v5": {"sync", "log"},
	// It guards a list of spare nodes.
	"github.com/google/btree": {"sync"},
}

// forbidden is what the allowed packages have that is not pure.
var forbidden = map[string][]string{
	"time": {"Now", "Since", "Until", "Sleep", "After", "AfterFunc", "Tick", "NewTimer", "NewTicker", "LoadLocation"},
	"fmt":  {"Print", "Printf", "Println", "Scan", "Scanf", "Scanln"},
	"iter": {"Pull", "Pull2"}, // they start goroutines
}

func TestPurePackagesArePure(t *testing.T) {
	c := checker{t: t, seen: map[string]bool{}}
	for _, name := range pure {
		c.checkPackage(module + name)
	}
	for _, fault := range c.faults {
		t.Error(fault)
	}
}

func TestImpurityIsFound(t *testing.T) {
	c := checker{t: t, seen: map[string]bool{}}
	c.checkPackage(module + "internal/purity/testdata/impure")
	want := []string{"imports net", "imports syscall", "imports time without a name", "uses time.Now", "uses fmt.Println", "starts a goroutine"}
	for _, ending := range want {
		if !slices.ContainsFunc(c.faults, func(fault string) bool { return strings.HasSuffix(fault, ending) }) {
			t.Errorf("no fault %q", ending)
		}
	}
	if len(c.faults) != len(want) {
		t.Errorf("found %q", c.faults)
	}
}

type checker struct {
	t      *testing.T
	files  token.FileSet
	seen   map[string]bool
	faults []string
}

func (c *checker) fault(at ast.Node, format string, args ...any) {
	c.faults = append(c.faults, fmt.Sprintf("%v: %s", c.files.Position(at.Pos()), fmt.Sprintf(format, args...)))
}

// checkPackage checks a package's files for every platform, and all that they
// import from outside the standard library.
func (c *checker) checkPackage(importPath string) {
	if c.seen[importPath] {
		return
	}
	c.seen[importPath] = true
	out, err := exec.Command("go", "list", "-find", "-f", "{{.Dir}}", importPath).Output()
	if err != nil {
		c.t.Fatalf("cannot find %s: %v", importPath, err)
	}
	// Reading the files here makes a change to them void the test's cached result.
	dir := strings.TrimSpace(string(out))
	entries, err := os.ReadDir(dir)
	if err != nil {
		c.t.Fatal(err)
	}
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), ".go") || strings.HasSuffix(entry.Name(), "_test.go") {
			continue
		}
		file, err := parser.ParseFile(&c.files, filepath.Join(dir, entry.Name()), nil, parser.SkipObjectResolution)
		if err != nil {
			c.t.Fatal(err)
		}
		if file.Name.Name == "main" { // a tool that lies beside a library
			continue
		}
		c.checkImports(file, exceptions[importPath])
		// A library may have impure functions that nothing here calls.
		if strings.HasPrefix(importPath, module) {
			c.checkCode(file)
		}
	}
}

func (c *checker) checkImports(file *ast.File, excepted []string) {
	for _, spec := range file.Imports {
		imported, name := importOf(spec)
		host, _, _ := strings.Cut(imported, "/")
		switch {
		case name == ".": // checkCode could not tell what is used
			c.fault(spec, "imports %s without a name", imported)
		case strings.Contains(host, "."):
			c.checkPackage(imported)
		case !slices.Contains(standard, imported) && !slices.Contains(excepted, imported):
			c.fault(spec, "imports %s", imported)
		}
	}
}

func (c *checker) checkCode(file *ast.File) {
	imports := map[string]string{}
	for _, spec := range file.Imports {
		imported, name := importOf(spec)
		imports[name] = imported
	}
	for node := range ast.Preorder(file) {
		switch node := node.(type) {
		case *ast.GoStmt:
			c.fault(node, "starts a goroutine")
		case *ast.SelectorExpr:
			if name, ok := node.X.(*ast.Ident); ok && slices.Contains(forbidden[imports[name.Name]], node.Sel.Name) {
				c.fault(node, "uses %s.%s", imports[name.Name], node.Sel.Name)
			}
		}
	}
}

// importOf returns an import's path, and its name in the file.
func importOf(spec *ast.ImportSpec) (imported, name string) {
	imported, _ = strconv.Unquote(spec.Path.Value) // the parser has checked it
	if spec.Name != nil {
		return imported, spec.Name.Name
	}
	return imported, path.Base(imported)
}

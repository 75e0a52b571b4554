package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/BurntSushi/toml"
)

func (a *Agent) readFile(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("cannot read the config file: %w", err)
	}
	if !utf8.Valid(text) {
		return fmt.Errorf("%s is not UTF-8 text; save it as UTF-8", path)
	}
	err = a.decode(string(text), filepath.Dir(path))
	if bad, ok := errors.AsType[toml.ParseError](err); ok {
		return fmt.Errorf("%s, line %d: %s", path, bad.Position.Line, strings.TrimPrefix(bad.LastKey+": "+bad.Message, ": "))
	}
	return err
}

func (a *Agent) decode(text, dir string) error {
	var values map[string]toml.Primitive
	file, err := toml.Decode(text, &values)
	if err != nil {
		return err
	}
	seen := map[string]bool{}
	for _, key := range file.Keys() {
		name := strings.ReplaceAll(key.String(), "_", "-")
		value := values[key[0]]
		for _, part := range key[1:] { // of a dotted key, only the last part has a line
			var table map[string]toml.Primitive
			if err := file.PrimitiveDecode(value, &table); err != nil {
				return err
			}
			value = table[part]
		}
		// Only an error from inside the decoder learns its line.
		err := file.PrimitiveDecode(value, &visitor{func(value any) error {
			if seen[name] {
				return errors.New("this key is set twice")
			}
			seen[name] = true
			return a.setKey(name, value, dir)
		}})
		if err != nil {
			return err
		}
	}
	return nil
}

type visitor struct{ visit func(value any) error }

func (v *visitor) UnmarshalTOML(value any) error { return v.visit(value) }

func (a *Agent) setKey(name string, value any, dir string) error {
	var known []string
	for _, s := range Settings() {
		if s.Name != name {
			known = append(known, s.Name)
			continue
		}
		text, err := asText(value, s.Kind)
		if err != nil {
			return err
		}
		if s.Kind == Path {
			if path, err := parsePath(strings.TrimSpace(text)); err == nil && !filepath.IsAbs(path) {
				text = filepath.Join(dir, path)
			}
		}
		return a.give(s, text)
	}
	return fmt.Errorf("unknown key; the file has no sections, and its keys are %s", strings.Join(known, ", "))
}

// asText spells a TOML value as it would be in a flag.
func asText(value any, kind Kind) (string, error) {
	switch value := value.(type) {
	case string, int64, float64:
		return fmt.Sprint(value), nil
	case bool:
		if kind == Switch {
			return fmt.Sprint(value), nil
		}
	case []any:
		if kind != List {
			return "", errors.New("this key takes one value, not a list")
		}
		items := make([]string, len(value))
		for i, item := range value {
			items[i] = fmt.Sprint(item)
		}
		return strings.Join(items, ","), nil
	}
	return "", errors.New("the value must be text in quotes")
}

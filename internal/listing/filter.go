package listing

import "strings"

// Filter selects names. The zero Filter selects all.
type Filter struct {
	Name   string `json:"name,omitempty"`
	Prefix string `json:"prefix,omitempty"`
}

// Matches reports whether f selects a name.
func (f Filter) Matches(name string) bool {
	return (f.Name == "" || f.Name == name) && strings.HasPrefix(name, f.Prefix)
}

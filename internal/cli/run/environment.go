package run

import (
	"slices"
	"strings"
)

// Environment is a list of NAME=value entries, which keeps their order.
type Environment []string

// Get returns "" for a variable that is not set.
func (env Environment) Get(name string) string {
	for _, entry := range env {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value
		}
	}
	return ""
}

func (env Environment) clone() []string { return slices.Clone(env) }

// Set replaces or adds a variable.
func (env *Environment) Set(name, value string) {
	env.Drop(name + "=")
	*env = append(*env, name+"="+value)
}

// Drop removes the entries that start with prefix.
func (env *Environment) Drop(prefix string) {
	*env = slices.DeleteFunc(*env, func(entry string) bool { return strings.HasPrefix(entry, prefix) })
}

// extend adds the items that a list variable lacks to its end.
func (env *Environment) extend(name, separator string, items ...string) {
	list := splitList(env.Get(name), separator)
	for _, item := range items {
		if !slices.ContainsFunc(list, func(have string) bool { return have == item || strings.HasPrefix(have, item+"=") }) {
			list = append(list, item)
		}
	}
	env.Set(name, strings.Join(list, separator))
}

func splitList(text, separator string) []string {
	if text == "" {
		return nil
	}
	return strings.Split(text, separator)
}

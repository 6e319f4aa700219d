package adopt

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// flags are a program's, each with its values in order.
type flags map[string][]string

// parseFlags reads a command line, whose first word is the program. A flag with no value is true.
func parseFlags(words []string) flags {
	found := flags{}
	for i := 1; i < len(words); i++ {
		if !isFlag(words[i]) {
			continue
		}
		name, value, given := strings.Cut(strings.TrimLeft(words[i], "-"), "=")
		switch {
		case given:
		case i+1 < len(words) && !isFlag(words[i+1]):
			value = words[i+1]
		default:
			value = "true"
		}
		name = strings.ReplaceAll(name, "_", "-")
		found[name] = append(found[name], value)
	}
	return found
}

// isFlag is false for a lone dash and a negative number, which are values.
var isFlag = regexp.MustCompile(`^--?[A-Za-z]`).MatchString

// last is the value that counts, for a flag that takes one.
func (f flags) last(name string) string {
	if values := f[name]; len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

// take removes a flag, and gives its value.
func (f flags) take(name string) string {
	defer delete(f, name)
	return f.last(name)
}

// argument is an entry of kubeadm's extraArgs.
type argument struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

func (f flags) arguments() (all []argument) {
	for _, name := range slices.Sorted(maps.Keys(f)) {
		for _, value := range f[name] {
			all = append(all, argument{name, value})
		}
	}
	return all
}

// unlike names the flags in which two sets differ.
func (f flags) unlike(other flags) (names []string) {
	both := maps.Clone(f)
	maps.Copy(both, other)
	for _, name := range slices.Sorted(maps.Keys(both)) {
		if !slices.Equal(f[name], other[name]) {
			names = append(names, "--"+name)
		}
	}
	return names
}

package adopt

import (
	"encoding/json"
	"maps"
	"reflect"
	"strings"

	"sigs.k8s.io/yaml"
)

// element is a value in a document of the site's, whose type only that document tells.
type element = any

type table = map[string]element

// settings holds each value of a document by its path, so that documents can be compared value by value.
type settings map[string]element

// pathOf joins keys, which may hold dots.
func pathOf(keys ...string) string { return strings.Join(keys, "\x00") }

func flatten(t table) settings {
	s := settings{}
	var add func(prefix []string, t table)
	add = func(prefix []string, t table) {
		for key, value := range t {
			keys := append(prefix[:len(prefix):len(prefix)], key)
			if inner, isTable := value.(table); isTable {
				add(keys, inner)
			} else if value != nil {
				s[pathOf(keys...)] = value
			}
		}
	}
	add(nil, t)
	return s
}

func (s settings) nested() table {
	root := table{}
	for path, value := range s {
		keys, at := strings.Split(path, "\x00"), root
		for _, key := range keys[:len(keys)-1] {
			inner, exists := at[key].(table)
			if !exists {
				inner = table{}
				at[key] = inner
			}
			at = inner
		}
		at[keys[len(keys)-1]] = value
	}
	return root
}

// readYAML keeps numbers as they were written.
func readYAML(text []byte) (settings, error) {
	var t table
	err := yaml.Unmarshal(text, &t, func(d *json.Decoder) *json.Decoder { d.UseNumber(); return d })
	return flatten(t), err
}

// without leaves out what the other has too, with the same value.
func (s settings) without(other settings) settings {
	rest := maps.Clone(s)
	maps.DeleteFunc(rest, func(path string, value element) bool { return reflect.DeepEqual(value, other[path]) })
	return rest
}

// take removes a value, and gives it if it is text.
func (s settings) take(keys ...string) string {
	text, _ := s[pathOf(keys...)].(string)
	delete(s, pathOf(keys...))
	return text
}

// shared gives what all have alike.
func shared(all []settings) settings {
	common := maps.Clone(all[0])
	for _, s := range all[1:] {
		maps.DeleteFunc(common, func(path string, value element) bool { return !reflect.DeepEqual(value, s[path]) })
	}
	return common
}

// document writes one for the Clusterfile.
func document(apiVersion, kind string, fields table) []byte {
	fields["apiVersion"], fields["kind"] = apiVersion, kind
	text, _ := yaml.Marshal(fields) // Its values were read from YAML.
	return append([]byte("---\n"), text...)
}

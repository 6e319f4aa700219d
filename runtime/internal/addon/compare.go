package addon

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// comparison holds a stated object against the live one. It needs no request, not even a dry run, which would have to
// pass the admission webhooks.
//
// The API server takes a field from its manager when anyone else changes or removes it, but not when a default or a
// mutating webhook does. So a field that the add-on still manages has not drifted, whatever its value. One that a
// controller manages is the controller's. The others are compared by value.
type comparison struct {
	// paths name the fields that have drifted.
	paths []string
	// wanted is the stated object, less the fields that controllers have taken over.
	wanted *unstructured.Unstructured
	// reverted is the live object with the drift undone, and without what a person put in a stated field's place.
	reverted *unstructured.Unstructured

	builtIn, secret bool
}

func compare(object, live *unstructured.Unstructured, all owners) comparison {
	s, builtIn := statedIn(object)
	c := comparison{reverted: live.DeepCopy(), builtIn: builtIn, secret: object.GroupVersionKind().GroupKind() == secretKind}
	c.wanted = &unstructured.Unstructured{Object: c.fields("", s, c.reverted.Object, all, "apiVersion", "kind")}
	return c
}

// fields compares a map whose fields have owners of their own. It reverts live in place, and gives what is wanted.
// The identity fields are how live was found, so they are always wanted and never compared.
func (c *comparison) fields(path string, s stated, live map[string]any, all owners, identity ...string) map[string]any {
	written, wanted, displaced := asMap(s.written), map[string]any{}, false
	for _, name := range slices.Sorted(maps.Keys(written)) {
		field, held, below := s.field(name), all.at("f:"+name), strings.TrimPrefix(path+"."+name, ".")
		wanted[name] = field.written
		switch {
		case field.written == nil || slices.Contains(identity, name) || below == "metadata.name":
		case c.hasOwnedFields(field, live[name], held):
			inner := asMap(live[name])
			if inner == nil {
				inner = map[string]any{}
			}
			wanted[name] = c.fields(below, field, inner, held)
			if live[name] == nil && len(inner) > 0 {
				live[name], displaced = inner, true
			}
		case len(field.items()) > 0 && len(held.children("v:")) > 0:
			live[name] = c.set(below, field, live[name], held)
		case len(keyNames(field, held)) > 0:
			wanted[name], live[name] = c.list(below, field, live[name], held)
		case c.untouched(live[name], held):
		case held.include(byController) && !isEmptyCollection(field, held):
			delete(wanted, name)
		case field.written == "" && field.stored == nil && len(held) == 0: // It asks for the default, and nobody chose otherwise.
		case isEmptyCollection(field, held) || field.matches(name, live[name]):
		default:
			c.paths = append(c.paths, below)
			// By convention, "type" says which of the fields beside it may be set.
			displaced = displaced || live[name] == nil || name == "type"
			live[name] = runtime.DeepCopyJSONValue(field.written)
		}
	}
	// The keys of these maps never exclude each other.
	free := path == "" || slices.Contains([]string{"metadata", "labels", "annotations", "data"}, path[strings.LastIndex(path, ".")+1:])
	if displaced && !free {
		maps.DeleteFunc(live, func(name string, _ any) bool { return written[name] == nil && all.at("f:"+name).only(byPerson) })
	}
	return wanted
}

func (c *comparison) untouched(live any, held owners) bool {
	if c.secret {
		// A key can be written as data or as stringData, and the API server sees no conflict between the two.
		return held.only(byAddon) && live != nil
	}
	return held.include(byAddon)
}

// hasOwnedFields tells a map whose fields are owned one by one from a map that is replaced whole, such as a selector.
func (c *comparison) hasOwnedFields(s stated, live any, held owners) bool {
	written := asMap(s.written)
	if len(written) == 0 {
		return false
	} else if len(held) == 0 || len(held.children("f:")) > 0 {
		return true
	}
	// In a custom resource without a schema, a map that has lost all its fields is still held, and looks whole.
	for name := range written {
		if asMap(live)[name] != nil {
			return false
		}
	}
	return !c.builtIn
}

// isEmptyCollection is true of a stated {} or [] that others have only added to.
func isEmptyCollection(s stated, held owners) bool {
	return !hasContent(s.written) && len(held.children("")) > 0
}

// set compares a list of plain values, to which others may add.
func (c *comparison) set(path string, s stated, live any, held owners) []any {
	list, _ := live.([]any)
	before := len(list)
	for _, item := range s.items() {
		text, _ := json.Marshal(item.written) // It was decoded from JSON.
		if !held.at("v:"+string(text)).include(byAddon) && !slices.ContainsFunc(list, func(v any) bool { return item.matches("", v) }) {
			list = append(list, item.written)
		}
	}
	if len(list) > before {
		c.paths = append(c.paths, path)
	}
	return list
}

// list compares a list whose items are known by a key, and to which others may add.
func (c *comparison) list(path string, s stated, live any, held owners) (wanted, reverted []any) {
	names := keyNames(s, held)
	reverted, _ = live.([]any)
	ownersOfItem := func(item any) (found owners) {
		for _, key := range held.children("k:") {
			if sameKey(names, item, decodeKey(key)) {
				found = append(found, held.at("k:"+key)...)
			}
		}
		return found
	}
	for _, item := range s.items() {
		below, holders := fmt.Sprintf("%s[%v]", path, asMap(item.written)[names[0]]), ownersOfItem(item.written)
		at := slices.IndexFunc(reverted, func(other any) bool { return sameKey(names, item.written, other) })
		if at >= 0 {
			wanted = append(wanted, c.fields(below, item, asMap(reverted[at]), holders, names...))
			continue
		}
		wanted = append(wanted, item.written)
		// Only the key shows that the item is still ours: a field that was never stored, such as a null, is never taken away.
		if slices.ContainsFunc(names, func(name string) bool { return holders.at("f:" + name).include(byAddon) }) {
			continue
		}
		c.paths = append(c.paths, below)
		// A port whose number was changed is another item, under a name that only one may have.
		reverted = slices.DeleteFunc(reverted, func(other any) bool {
			return sameScalar(asMap(other)["name"], asMap(item.written)["name"]) && ownersOfItem(other).only(byPerson) &&
				!slices.ContainsFunc(s.items(), func(s stated) bool { return sameKey(names, s.written, other) })
		})
		reverted = append(reverted, runtime.DeepCopyJSONValue(item.written))
	}
	return wanted, reverted
}

// keyNames gives the fields that tell a list's items apart, or none if the list is replaced whole.
func keyNames(s stated, held owners) []string {
	items := s.items()
	if len(items) == 0 {
		return nil
	} else if keys := held.children("k:"); len(keys) > 0 {
		return slices.Sorted(maps.Keys(decodeKey(keys[0])))
	}
	// Without managedFields, names are the best guess, and keep an injected container from counting.
	seen := map[string]bool{}
	for _, item := range items {
		if name, _ := asMap(item.written)["name"].(string); name != "" {
			seen[name] = true
		}
	}
	if len(held) == 0 && len(seen) == len(items) {
		return []string{"name"}
	}
	return nil
}

func decodeKey(text string) (key map[string]any) {
	_ = json.Unmarshal([]byte(text), &key) // The API server wrote it. A key that made no sense would match no item.
	return key
}

// sameKey lets a part of the key that item leaves out have its default in other.
func sameKey(names []string, item, other any) bool {
	part := func(of any, name string) any {
		value := asMap(of)[name]
		if name == "protocol" && (value == nil || value == "") {
			return "TCP"
		}
		return value
	}
	return asMap(other) != nil && !slices.ContainsFunc(names, func(name string) bool {
		return part(item, name) != nil && !sameScalar(part(item, name), part(other, name))
	})
}

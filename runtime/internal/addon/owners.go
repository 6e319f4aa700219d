package addon

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// manifestManager is the field manager that applies manifests.
const manifestManager = "installer-addons"

// helmManager is the field manager that Helm uses in this process: the name of the program's file.
func helmManager() string { return filepath.Base(os.Args[0]) }

// role is the kind of writer behind a field manager.
type role int

const (
	byAddon role = iota
	byPerson
	byController
)

// owner is one entry of metadata.managedFields, from some field downwards.
type owner struct {
	manager string
	role    role
	// fields has a key for each child: "f:NAME" in a map, "k:KEY" or "v:VALUE" in a list, and "." for the field itself.
	fields map[string]any
}

// owners are the field managers that hold a field, or something beneath it.
type owners []owner

// isPerson knows the tools that people change objects with. Controllers cannot be listed: they are named at will.
func isPerson(manager string) bool {
	manager = strings.ToLower(manager)
	prefixes := []string{"kubectl", "k9s", "mozilla", "curl", "dashboard", "headlamp", "lens", "freelens", "node-fetch", "terraform", "hashicorp"}
	// The last is what the API server calls the unknown authors of an object that had no managedFields.
	return slices.Contains([]string{"oc", "k", "helm", "before-first-apply"}, manager) ||
		slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(manager, prefix) })
}

func ownersOf(live *unstructured.Unstructured, chart bool) (all owners) {
	entries, _ := asMap(live.Object["metadata"])["managedFields"].([]any)
	for _, item := range entries {
		entry := asMap(item)
		manager, _ := entry["manager"].(string)
		o := owner{manager, byController, asMap(entry["fieldsV1"])}
		applied := entry["operation"] == "Apply" && entry["subresource"] == nil
		// The program may have had another name when it installed the chart, so Helm is also known by its annotation.
		released := len(owners{o}.at("f:metadata").at("f:annotations").at("f:"+releaseNameAnnotation)) > 0
		switch {
		case !chart && applied && manager == manifestManager,
			chart && applied && (manager == helmManager() || released && !isPerson(manager)):
			o.role = byAddon
		case isPerson(manager):
			o.role = byPerson
		}
		if live.GroupVersionKind().GroupKind() == secretKind {
			o.fields = withStringDataAsData(o.fields)
		}
		all = append(all, o)
	}
	return all
}

// withStringDataAsData credits whoever applied a key of stringData with the key of data that it became.
func withStringDataAsData(fields map[string]any) map[string]any {
	data := map[string]any{}
	maps.Copy(data, asMap(fields["f:data"]))
	maps.Copy(data, asMap(fields["f:stringData"]))
	if len(data) > 0 {
		fields = maps.Clone(fields)
		fields["f:data"] = data
	}
	return fields
}

// at goes down to one child.
func (all owners) at(child string) (below owners) {
	for _, o := range all {
		if fields, holds := o.fields[child]; holds {
			below = append(below, owner{o.manager, o.role, asMap(fields)})
		}
	}
	return below
}

func (all owners) include(r role) bool {
	return slices.ContainsFunc(all, func(o owner) bool { return o.role == r })
}

func (all owners) only(r role) bool {
	return len(all) > 0 && !slices.ContainsFunc(all, func(o owner) bool { return o.role != r })
}

// children lists, without the prefix, the children of one sort that anyone holds.
func (all owners) children(prefix string) (names []string) {
	for _, o := range all {
		for child := range o.fields {
			if name, ok := strings.CutPrefix(child, prefix); ok {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// asMap gives nil for decoded JSON of any other type.
func asMap(value any) map[string]any {
	m, _ := value.(map[string]any)
	return m
}

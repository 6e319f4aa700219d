package main

import (
	"encoding"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/installer/installer/pkg/clusterfile"
)

// The tables come from the tags that also drive decoding and the JSON Schema, and the defaults from the smallest file.
func TestTheReferenceOfFieldsIsCurrent(t *testing.T) {
	smallest, err := clusterfile.Parse(strings.NewReader(completed("spec:\n")), "smallest", t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	tables := fieldTables{}
	tables.add("Cluster", "", reflect.ValueOf(*smallest))
	keepCurrent(t, "clusterfile.md", tables)
}

// fieldTables has a table for the document, for each section of its spec, and for each type that several fields share.
type fieldTables map[string]string

// sharedTypes names their tables, which are also headings of the page.
var sharedTypes = map[reflect.Type]string{
	reflect.TypeFor[clusterfile.Host]():   "host",
	reflect.TypeFor[clusterfile.SSH]():    "ssh",
	reflect.TypeFor[clusterfile.Secret](): "secret",
}

func (tables fieldTables) start(table string, of reflect.Value) {
	if tables[table] == "" {
		tables.add(table, "", of)
	}
}

func (tables fieldTables) add(table, prefix string, parent reflect.Value) {
	if tables[table] == "" {
		tables[table] = header("Field", "Value", "Default", "Meaning")
	}
	for field, value := range parent.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" || name == "-" {
			continue
		}
		one, list := element(value)
		own := sharedTypes[one.Type()]
		if own == "" && prefix == "spec." && hasFields(one) {
			own = name
		}
		kind, path := kindOf(one, field.Tag), prefix+name
		if own != "" {
			kind = fmt.Sprintf("[%s](#%s)", own, anchor(own))
		}
		if list {
			kind = "list: " + kind
		}
		meaning, stated, _ := strings.Cut(field.Tag.Get("doc"), " Default: ")
		tables[table] += row(code(path), kind, defaultOf(value, field.Tag, stated), meaning)
		switch {
		case own != "":
			tables.start(own, one)
		case hasFields(one) && list:
			tables.add(table, path+"[].", one)
		case hasFields(one):
			tables.add(table, path+".", one)
		}
	}
}

// element looks through a pointer or a list, at a blank of what it holds.
func element(v reflect.Value) (one reflect.Value, list bool) {
	list = v.Kind() == reflect.Slice && !isText(v)
	if list || v.Kind() == reflect.Pointer {
		return reflect.Zero(v.Type().Elem()), list
	}
	return v, false
}

func isText(v reflect.Value) bool {
	return reflect.PointerTo(v.Type()).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

func hasFields(v reflect.Value) bool { return v.Kind() == reflect.Struct && !isText(v) }

func kindOf(v reflect.Value, tag reflect.StructTag) string {
	switch {
	case tag.Get("enum") != "":
		return code(strings.ReplaceAll(tag.Get("enum"), ",", "`, `"))
	case v.Type() == reflect.TypeFor[clusterfile.Duration]():
		return "duration"
	case tag.Get("check") == "file":
		return "path"
	case hasFields(v), v.Kind() == reflect.Map:
		return "map"
	case v.Kind() == reflect.Bool:
		return "boolean"
	case v.CanInt(), v.CanUint():
		return "number"
	}
	return "text"
}

func defaultOf(v reflect.Value, tag reflect.StructTag, stated string) string {
	switch {
	case tag.Get("required") != "":
		return "required"
	case stated != "":
		return strings.TrimSuffix(stated, ".")
	case v.IsZero(), hasFields(v):
		return ""
	}
	return code(fmt.Sprint(v))
}

package clusterfile

import (
	"encoding/json"
	"net/netip"
	"reflect"
	"strings"
)

// schema is the part of JSON Schema (draft 7, which editors know best) that we use.
type schema struct {
	Dialect     string             `json:"$schema,omitempty"`
	Title       string             `json:"title,omitempty"`
	Description string             `json:"description,omitempty"`
	Type        []string           `json:"type,omitempty"`
	Enum        []string           `json:"enum,omitempty"`
	Pattern     string             `json:"pattern,omitempty"`
	Minimum     int                `json:"minimum,omitempty"`
	Maximum     int                `json:"maximum,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Required    []string           `json:"required,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Others      json.RawMessage    `json:"additionalProperties,omitempty"`
	AnyOf       []*schema          `json:"anyOf,omitempty"`
	If          *schema            `json:"if,omitempty"`
	Else        *schema            `json:"else,omitempty"`
}

// Schema returns a JSON Schema for the documents of a native Clusterfile. It describes the Cluster
// document's fields, and lets the further documents pass.
func Schema() []byte {
	root := schema{
		Dialect: "http://json-schema.org/draft-07/schema#",
		Title:   "Clusterfile",
		If:      &schema{Required: []string{"kind"}, Properties: map[string]*schema{"kind": {Enum: furtherKinds()}}},
		Else:    schemaOf(reflect.TypeFor[Cluster](), ""),
	}
	text, _ := json.MarshalIndent(root, "", "  ") // Nothing in a schema can fail to encode.
	return append(text, '\n')
}

// schemaOf follows decoder.decode, case by case.
func schemaOf(t reflect.Type, tag reflect.StructTag) *schema {
	of := func(types string) *schema { return &schema{Type: strings.Fields(types)} }
	matching := func(pattern string) *schema { return &schema{Type: []string{"string"}, Pattern: pattern} }
	switch t {
	case reflect.TypeFor[Version]():
		return matching(`^[vV]?1\.\d+\.\d+$`)
	case reflect.TypeFor[Duration]():
		return matching(`^([\d.]+(y|d|h|m|s|ms))+$`)
	case reflect.TypeFor[netip.Addr](), reflect.TypeFor[netip.AddrPort]():
		return of("string")
	case reflect.TypeFor[Addresses](), reflect.TypeFor[Subnets]():
		return &schema{Type: []string{"string", "array"}, Items: of("string")}
	case reflect.TypeFor[Taint]():
		return &schema{
			Type: []string{"string", "object"}, Pattern: `:(NoSchedule|PreferNoSchedule|NoExecute)\s*$`,
			Required: []string{"key", "effect"}, Others: json.RawMessage("false"),
			Properties: map[string]*schema{"key": of("string"), "value": of("string number boolean null"), "effect": of("string")},
		}
	case reflect.TypeFor[KubeletFields]():
		return of("object")
	case reflect.TypeFor[Secret]():
		return objectSchema(t, "string", "number", "boolean")
	case reflect.TypeFor[Host]():
		return objectSchema(t, "string", "null")
	case reflect.TypeFor[*Bastion]():
		return objectSchema(t.Elem(), "string")
	}
	switch t.Kind() {
	case reflect.Struct:
		return objectSchema(t)
	case reflect.Slice:
		return &schema{Type: []string{"array", "string"}, Items: schemaOf(t.Elem(), tag)}
	case reflect.Map:
		values, _ := json.Marshal(of("string number boolean null"))
		return &schema{Type: []string{"object"}, Others: values}
	case reflect.Bool:
		return of("boolean")
	case reflect.Uint16:
		return &schema{Type: []string{"integer", "string"}, Minimum: 1, Maximum: 65535, Pattern: `^\d{1,5}$`}
	}
	if enum := tag.Get("enum"); enum != "" {
		return &schema{Enum: strings.Split(enum, ",")}
	}
	return of("string number")
}

func objectSchema(t reflect.Type, otherTypes ...string) *schema {
	s := &schema{Type: append([]string{"object"}, otherTypes...), Properties: map[string]*schema{}, Others: json.RawMessage("false")}
	for _, f := range fieldsOf(reflect.New(t).Elem()) {
		property := schemaOf(f.value.Type(), f.tag)
		switch {
		case f.tag.Get("required") != "":
			s.Required = append(s.Required, f.name)
		case property.Enum != nil:
			property = &schema{AnyOf: []*schema{property, {Type: []string{"null"}}}}
		default:
			property.Type = append(property.Type, "null")
		}
		property.Description = f.tag.Get("doc")
		s.Properties[f.name] = property
	}
	return s
}

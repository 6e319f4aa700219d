package record

import (
	"fmt"
	"slices"
	"strings"
)

// Addon is what the cluster remembers of an add-on. It is stored before the first object, and again after the last.
type Addon struct {
	Format int    `json:"format"`
	Name   string `json:"name"`
	// Serial orders add-ons by their first install.
	Serial    int    `json:"serial"`
	Chart     bool   `json:"chart,omitempty"`
	Namespace string `json:"namespace"`
	// Digest is of the content that last became ready. Changing says that other content has been applied since.
	Digest   string   `json:"digest,omitempty"`
	Changing bool     `json:"changing,omitempty"`
	Objects  []Object `json:"objects,omitempty"`
}

// Object names an object as a manifest does. Its namespace is the add-on's if it gave none, whatever its scope.
type Object struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

func (o Object) String() string { return fmt.Sprintf("%s/%s", strings.ToLower(o.Kind), o.Name) }

// Foundation says that deleting the object would take others with it, which no add-on owns.
func (o Object) Foundation() bool {
	return o.Group == "" && o.Kind == "Namespace" || o.Group == "apiextensions.k8s.io" && o.Kind == "CustomResourceDefinition"
}

// Without gives the objects that are not among the others.
func Without(objects, others []Object) []Object {
	return slices.DeleteFunc(slices.Clone(objects), func(o Object) bool { return slices.Contains(others, o) })
}

package clusterfile

import (
	"reflect"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

// stray is unknown for a key among the fields of a struct. It tells where one belongs that is only indented wrongly.
func (d *decoder) stray(n *tree.Node, names []string, among reflect.Type) string {
	if d.dialect != native || tree.Nearest(n.Key, names) != "" || slices.Contains(names, synonymOf(n.Key)) {
		return d.unknown(n, names)
	}
	home := homeOf(n.Key, among, n.Parent.Path())
	if home == "" {
		home = homeOf(n.Key, reflect.TypeFor[Cluster](), "")
	}
	if home == "" {
		return d.unknown(n, names)
	}
	d.Fault(n, "unknown field here; it belongs under %s, so check its indentation", home)
	return ""
}

// homeOf gives the path of the shallowest section below a struct that has a field of this name.
func homeOf(name string, t reflect.Type, path string) (home string) {
	for _, f := range fieldsOf(reflect.New(t).Elem()) {
		found := path
		if f.name != name {
			found = ""
			if f.value.Kind() == reflect.Struct {
				found = homeOf(name, f.value.Type(), strings.TrimPrefix(path+"."+f.name, "."))
			}
		}
		if found != "" && (home == "" || strings.Count(found, ".") < strings.Count(home, ".")) {
			home = found
		}
	}
	return home
}

// synonymOf gives our name for what other tools call this.
func synonymOf(key string) string {
	return map[string]string{
		"version": "kubernetes", "kubernetesversion": "kubernetes", "workers": "nodes", "controlplane": "masters",
		"passwd": "password", "pk": "keyFile", "key": "keyFile", "identityfile": "keyFile", "pkpasswd": "passphrase",
		"username": "user", "ip": "address", "host": "address", "podcidr": "podSubnet", "servicecidr": "serviceSubnet",
		"certsans": "extraSANs", "networking": "network",
	}[strings.ToLower(key)]
}

// unknown reports a key that does not belong, and returns the one that was likely meant.
func (d *decoder) unknown(n *tree.Node, names []string) string {
	if meant := synonymOf(n.Key); slices.Contains(names, meant) {
		d.Fault(n, "unknown field; did you mean %q?", meant)
		return meant
	}
	// A missing space after a colon makes a key of "password:hunter2".
	if key, _, glued := strings.Cut(n.Key, ":"); glued {
		hidden := *n
		hidden.Key = key
		d.Fault(&hidden, "unknown field; a space must follow the colon")
		return tree.Nearest(key, names)
	}
	return d.Unknown(n, names)
}

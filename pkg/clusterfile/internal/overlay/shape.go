package overlay

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

// fieldsOf returns the types of a struct's fields by their names in YAML.
func fieldsOf(t reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	for f := range t.Fields() {
		switch name, _, _ := strings.Cut(f.Tag.Get("json"), ","); {
		case name == "" && f.Anonymous:
			maps.Copy(fields, fieldsOf(f.Type))
		case name != "" && name != "-":
			fields[name] = f.Type
		}
	}
	return fields
}

// conform checks n against t. It returns n with canonical keys and typed values, or nil if nothing is left.
func (c *checker) conform(n *tree.Node, t reflect.Type) *tree.Node {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch {
	case n.Is(tree.Null):
		return nil
	case t == reflect.TypeFor[opaque]():
		return n
	case reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()):
		return c.selfDecoding(n, t)
	case t.Kind() == reflect.Struct:
		return c.object(n, t)
	case t.Kind() == reflect.Map:
		return c.table(n, t.Elem())
	case t.Kind() == reflect.Slice:
		return c.list(n, t.Elem())
	case !n.Scalar():
		c.Fault(n, "must be a single value")
		return nil
	}
	return c.scalar(n, t)
}

func (c *checker) scalar(n *tree.Node, t reflect.Type) *tree.Node {
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Bool:
		if value, ok := n.Bool(); ok {
			return n.With(tree.Bare, strconv.FormatBool(value))
		}
		c.Fault(n, "must be true or false")
	case zero.CanInt() || zero.CanUint():
		value, err := strconv.ParseInt(n.Value(), 10, 64)
		fits := zero.CanInt() && !zero.OverflowInt(value) || zero.CanUint() && value >= 0 && !zero.OverflowUint(uint64(value))
		if err == nil && fits {
			return n.With(tree.Bare, strconv.FormatInt(value, 10))
		}
		c.Fault(n, "must be a whole number that fits an %s", t.Kind())
	case zero.CanFloat():
		if value, err := strconv.ParseFloat(n.Value(), 64); err == nil && math.Abs(value) < 1e15 {
			return n.With(tree.Bare, strconv.FormatFloat(value, 'f', -1, 64))
		}
		c.Fault(n, "must be a number")
	case tree.HasControl(n.Text, "\n\t"):
		c.Fault(n, "has a control character; remove it")
	default:
		return n.With(tree.String, n.Text)
	}
	return nil
}

// selfDecoding checks durations, quantities and times with their own parsers.
func (c *checker) selfDecoding(n *tree.Node, t reflect.Type) *tree.Node {
	if n.Scalar() && len(n.Text) < 64 {
		for _, typed := range []*tree.Node{n.With(tree.String, n.Value()), n} {
			text := typed.Flow(true)
			if json.Unmarshal([]byte(text), reflect.New(t).Interface()) == nil {
				return typed
			}
		}
	}
	if t == reflect.TypeFor[metav1.Duration]() {
		c.Fault(n, "must be a duration with a unit, such as 30s or 5m")
	} else {
		c.Fault(n, "is not a valid %s", t.Name())
	}
	return nil
}

func (c *checker) object(n *tree.Node, t reflect.Type) *tree.Node {
	if !n.Is(tree.Map) {
		c.Fault(n, "must be a map of fields")
		return nil
	}
	fields := fieldsOf(t)
	names := slices.Sorted(maps.Keys(fields))
	out := n.With(tree.Map, "")
	for _, kid := range n.Kids {
		name := kid.Key
		if c.imported {
			if i := slices.IndexFunc(names, func(s string) bool { return strings.EqualFold(s, name) }); i >= 0 {
				name = names[i]
			}
		}
		field, known := fields[name]
		switch {
		case c.imported && kid.Zero() && (!known || !meantZero(kid, name, field)):
			if kid.Scalar() && !kid.Absent() && slices.Contains([]string{"rotateCertificates", "serverTLSBootstrap"}, name) {
				c.Warn(kid, "ignored: kubelets' certificates would expire without it")
			}
		case !known && c.imported && tree.Nearest(name, names) == "":
			c.Warn(kid, "ignored: this version of Kubernetes has no such field")
		case !known:
			c.Unknown(kid, names)
		case out.Get(name) != nil:
			c.Fault(kid, "this key is also on line %d; keep one of them", out.Get(name).Line)
		default:
			out.Put(name, c.conform(kid, field))
		}
	}
	return out
}

// meantZero tells a false or 0 that somebody chose from one that sealer or sealos wrote for a field that nobody set.
// They write null for an unset pointer, and Kubernetes makes a field a pointer where zero differs from its default.
func meantZero(n *tree.Node, name string, t reflect.Type) bool {
	switch {
	case n.Absent():
		return false
	case t.Kind() == reflect.Map || name == "value" || strings.HasSuffix(name, "xtraArgs"):
		return true
	case n.Is(tree.Map):
		return t.Kind() == reflect.Struct && name != "anonymous" && slices.ContainsFunc(n.Kids, func(kid *tree.Node) bool {
			field, known := fieldsOf(t)[kid.Key]
			return known && meantZero(kid, kid.Key, field)
		})
	}
	// These, like anonymous.enabled, are false by default too.
	return t.Kind() == reflect.Pointer && name != "seccompDefault" && name != "mergeDefaultEvictionSettings"
}

func (c *checker) table(n *tree.Node, elem reflect.Type) *tree.Node {
	if !n.Is(tree.Map) {
		c.Fault(n, "must be a map")
		return nil
	}
	out := n.With(tree.Map, "")
	for _, kid := range n.Kids {
		if len(kid.Key) > 253 || tree.HasControl(kid.Key, "") {
			c.Fault(kid, "the key is too long or has a control character")
		}
		out.Put(kid.Key, c.conform(kid, elem))
	}
	return out
}

func (c *checker) list(n *tree.Node, elem reflect.Type) *tree.Node {
	out := n.With(tree.List, "")
	items := n.Items()
	if n.Is(tree.Map) {
		if elem != reflect.TypeFor[argument]() {
			c.Fault(n, `must be a list; start each entry with "- "`)
			return nil
		}
		// v1beta3 has flags as a map.
		for _, kid := range n.Kids {
			items = append(items, kid.With(tree.Map, "").Put("name", kid.With(tree.String, kid.Key)).Put("value", clone(kid)))
		}
	}
	names, seen := map[string]int{}, map[string]bool{}
	for _, item := range items {
		item = c.conform(item, elem)
		if item == nil {
			continue
		}
		if byName(n.Key) && !c.named(item, elem, names) {
			continue
		}
		// sealos appends its own list to the file's, and then saves both.
		if c.imported && item.Scalar() && seen[item.Text] {
			continue
		}
		seen[item.Text] = true
		out.Kids = append(out.Kids, item)
	}
	return out
}

func clone(n *tree.Node) *tree.Node {
	c := *n
	return &c
}

// named checks an entry of a list that is merged by name. Only flags may repeat.
func (c *checker) named(item *tree.Node, elem reflect.Type, lines map[string]int) bool {
	name := item.Get("name").Value()
	first, twice := lines[name]
	lines[name] = cmp.Or(first, item.Line)
	switch {
	case name == "":
		c.Fault(item, "needs a name")
	case elem == reflect.TypeFor[argument]():
		if strings.HasPrefix(name, "-") || strings.ContainsAny(item.Get("name").Text, "= \t\n") {
			c.Fault(item, "write a flag's name without dashes before it, and its value apart")
			return false
		}
		if item.Get("value") == nil {
			item.Put("value", tree.Str(""))
		}
		return true
	case twice && c.imported:
	case twice:
		c.Fault(item, "%q is also on line %d; keep one of them", tree.Clip(name), first)
	case elem == reflect.TypeFor[volume]():
		for _, key := range []string{"hostPath", "mountPath"} {
			if !strings.HasPrefix(item.Get(key).Value(), "/") {
				c.Fault(item, "needs an absolute %s", key)
			}
		}
		kinds := []string{"DirectoryOrCreate", "Directory", "FileOrCreate", "File", "Socket", "CharDevice", "BlockDevice"}
		if kind := item.Get("pathType"); !kind.Absent() && !slices.Contains(kinds, kind.Text) {
			c.Fault(kind, "%s", tree.OneOf(kind.Text, kinds))
		}
		return true
	default:
		return true
	}
	return false
}

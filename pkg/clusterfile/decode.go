package clusterfile

import (
	"encoding"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile/internal/controlplane"
	"github.com/installer/installer/pkg/clusterfile/internal/overlay"
	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

// decoder fills a Cluster from a file's documents, and remembers where each value stood.
type decoder struct {
	tree.Report
	dir     string
	cluster Cluster
	root    *tree.Node // the Cluster document
	dialect dialect
	reviews bool // whether values are checked as Kubernetes would check them

	// at has the node of each field that the file gives, by the field's address. A field that was given
	// wrongly is there too but stays zero, so that it gets no default and causes no second fault.
	at       map[any]*tree.Node
	listed   []listedHost
	tooMany  bool
	entries  int // of lists of single values
	lifts    []overlay.Lift
	overlays overlay.Set

	controlPlane controlplane.Documents

	dualStack *tree.Node // where a sealer file asks for two families
	ipv6Hosts bool       // whether a sealer file's first host has an IPv6 address
}

// field is one field of a struct, under its name in the file.
type field struct {
	name  string
	value reflect.Value
	tag   reflect.StructTag
}

func fieldsOf(v reflect.Value) []field {
	fields := make([]field, 0, v.NumField())
	for i := range v.NumField() {
		tag := v.Type().Field(i).Tag
		if name, _, _ := strings.Cut(tag.Get("json"), ","); name != "" && name != "-" {
			fields = append(fields, field{name, v.Field(i), tag})
		}
	}
	return fields
}

// fieldAt follows a dotted path from the struct that pointer points at.
func fieldAt[T Cluster | Host | SSH](pointer *T, path string) field {
	f := field{value: reflect.ValueOf(pointer).Elem()}
	for name := range strings.SplitSeq(path, ".") {
		fields := fieldsOf(f.value)
		f = fields[slices.IndexFunc(fields, func(f field) bool { return f.name == name })]
	}
	return f
}

func (f field) address() any { return f.value.Addr().Interface() }

// decode sets f from n. An empty value is the same as none.
func (d *decoder) decode(n *tree.Node, f field) {
	if d.Full() || n.Absent() || !n.Scalar() && len(n.Kids) == 0 {
		return
	}
	d.at[f.address()] = n
	switch target := f.address().(type) {
	case *[]Host:
		d.hostList(n, target)
	case *[]RegistryMirror, *[]ExternalRegistry, *[]Addon, *[]Hook, *[]HookFile, *[]Pool:
		d.records(n, f)
	case *KubeletFields:
		target.flow = overlay.CheckPool(n, &d.Report)
	case *Secret:
		d.secret(n, target)
	case **Bastion:
		*target = d.bastion(n)
	case *netip.Addr:
		d.scalar(n, func(s string) (err error) { *target, err = parseClusterIP(s); return err })
	case *netip.AddrPort:
		d.scalar(n, func(s string) (err error) { *target, err = parseListener(s); return err })
	case *uint16:
		d.scalar(n, func(s string) (err error) { *target, err = parsePort(s); return err })
	case *bool:
		var ok bool
		if *target, ok = n.Bool(); !ok {
			d.Fault(n, "must be true or false")
		}
	case encoding.TextUnmarshaler:
		d.scalar(d.flatten(n, f.value.Type()), func(s string) error { return target.UnmarshalText([]byte(s)) })
	default:
		switch f.value.Kind() {
		case reflect.Struct:
			d.object(n, f.value)
		case reflect.Slice:
			d.list(n, f)
		case reflect.Map:
			d.table(n, f)
		default:
			f.value.SetString(d.text(n, f.tag))
		}
	}
}

func parseListener(s string) (netip.AddrPort, error) {
	listener, err := netip.ParseAddrPort(s)
	if err != nil || listener.Port() == 0 || listener.Addr().Zone() != "" {
		return netip.AddrPort{}, fmt.Errorf("%q is not an IP address with a port, such as 127.0.0.1:10261", tree.Clip(s))
	}
	return listener, nil
}

// flatten gives the text form of a pair of addresses written as a list, or of a taint written as a Node has it.
func (d *decoder) flatten(n *tree.Node, t reflect.Type) *tree.Node {
	switch {
	case n.Is(tree.List) && t.Kind() == reflect.Slice:
		parts := make([]string, len(n.Kids))
		for i, kid := range n.Kids {
			parts[i] = kid.Value()
			if !kid.Scalar() {
				return kid
			}
		}
		return n.With(tree.String, strings.Join(parts, ","))
	case n.Is(tree.Map) && t == reflect.TypeFor[Taint]():
		known := []string{"key", "value", "effect"}
		for _, kid := range n.Kids {
			if !slices.Contains(known, kid.Key) {
				d.Unknown(kid, known)
			} else if !kid.Absent() && !kid.Scalar() {
				return kid
			}
		}
		return n.With(tree.String, n.Get("key").Value()+"="+n.Get("value").Value()+":"+n.Get("effect").Value())
	}
	return n
}

func (d *decoder) scalar(n *tree.Node, set func(string) error) {
	if !n.Scalar() {
		d.Fault(n, "must be a single value, not a list or a map")
	} else if n.Value() == "" {
		d.Fault(n, "is blank; give it a value or remove it")
	} else if err := set(n.Value()); err != nil {
		d.Fault(n, "%v", err)
	}
}

func (d *decoder) text(n *tree.Node, tag reflect.StructTag) (value string) {
	d.scalar(n, func(s string) error {
		allowed := ""
		if tag.Get("check") == "toml" {
			s, allowed = n.Text, "\r\n\t"
		}
		if tree.HasControl(s, allowed) {
			return errors.New("has a line break or another control character; remove it")
		}
		if enum := tag.Get("enum"); enum != "" {
			known := strings.Split(enum, ",")
			i := slices.IndexFunc(known, func(k string) bool { return strings.EqualFold(k, s) })
			if i < 0 && n.Path() == "spec.network.cni" && tree.Nearest(s, known) == "" {
				return errors.New(tree.OneOf(s, known) + "; for another pod network, set none and add it to spec.addons with podNetwork: true")
			} else if i < 0 {
				return errors.New(tree.OneOf(s, known))
			}
			s = known[i]
		}
		checked, err := d.textCheck(tag.Get("check"))(s)
		if err == nil {
			value = checked
		}
		return err
	})
	return value
}

func (d *decoder) object(n *tree.Node, v reflect.Value) {
	fields := fieldsOf(v)
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.name
	}
	if !n.Is(tree.Map) {
		d.Fault(n, "must be a map with the fields %s; a space must follow each colon", strings.Join(names, ", "))
		d.excuse(n, v)
		return
	}
	for _, kid := range n.Kids {
		if d.Full() {
			return
		}
		if i := slices.Index(names, kid.Key); i >= 0 {
			d.decode(kid, fields[i])
		} else if meant := d.stray(kid, names, v.Type()); meant != "" {
			d.excuse(kid, fields[slices.Index(names, meant)].value)
		}
	}
}

// excuse counts v and all in it as given at n, where a fault was already reported.
func (d *decoder) excuse(n *tree.Node, v reflect.Value) {
	if address := v.Addr().Interface(); d.at[address] == nil {
		d.at[address] = n
	}
	if v.Kind() == reflect.Struct {
		for _, f := range fieldsOf(v) {
			d.excuse(n, f.value)
		}
	}
}

// list adds to f the entries that it does not have yet.
func (d *decoder) list(n *tree.Node, f field) {
	if n.Is(tree.Map) {
		d.Fault(n, `must be a list; start each entry with "- "`)
		return
	}
	seen := map[any]bool{}
	for _, have := range f.value.Seq2() {
		seen[have.Interface()] = true
	}
	if d.entries > tree.MaxEntries {
		return
	}
	for _, item := range n.Items() {
		parts := []*tree.Node{item}
		if item.Scalar() {
			parts = item.Items()
		}
		// An alias of a comma list is one entry to the reader, and may be thousands here.
		d.entries += max(len(parts), 1)
		if d.entries > tree.MaxEntries {
			d.Fault(n, "the file's lists have more than 250,000 entries in all; use fewer")
			return
		}
		for _, part := range parts {
			entry := field{value: reflect.New(f.value.Type().Elem()).Elem(), tag: f.tag}
			d.decode(part, entry)
			delete(d.at, entry.address())
			if value := entry.value.Interface(); !entry.value.IsZero() && !seen[value] {
				seen[value] = true
				f.value.Set(reflect.Append(f.value, entry.value))
			}
		}
	}
}

func (d *decoder) table(n *tree.Node, f field) {
	if !n.Is(tree.Map) {
		d.Fault(n, "must be a map, such as {key: value}")
		return
	}
	table := map[string]string{}
	for _, kid := range n.Kids {
		if d.Full() {
			return
		}
		key, err := d.textCheck(f.tag.Get("keys"))(kid.Key)
		if _, twice := table[key]; err != nil {
			d.Fault(kid, "%v", err)
			continue
		} else if twice {
			d.Fault(kid, "%s is given twice; keep one of them", key)
		}
		if !kid.Absent() {
			table[key] = d.text(kid, f.tag)
		} else if table[key], err = d.textCheck(f.tag.Get("check"))(""); err != nil {
			d.Fault(kid, "%v", err)
		}
	}
	f.value.Set(reflect.ValueOf(table))
}

// secret never quotes the file: a password in braces or brackets arrives here as a map or a list.
func (d *decoder) secret(n *tree.Node, s *Secret) {
	const forms = "write the secret in quotes, or one of {env: NAME}, {file: PATH} and {prompt: true}"
	known := []string{"env", "file", "prompt"}
	switch {
	case n.Scalar() && strings.ContainsAny(n.Text, "\r\n\x00"):
		d.Fault(n, "a secret cannot hold a line break or a NUL")
	case n.Scalar():
		*s = LiteralSecret(n.Text)
		if shellVariable.MatchString(n.Text) {
			d.Warn(n, "is taken as it stands, since variables are not expanded; for one, write {env: NAME}")
		}
	case !n.Is(tree.Map) || len(n.Kids) != 1:
		d.Fault(n, forms)
	case slices.Contains(known, n.Kids[0].Key) && !n.Kids[0].Absent():
		d.object(n, reflect.ValueOf(s).Elem())
	case tree.Nearest(n.Kids[0].Key, known) != "" && !n.Kids[0].Absent():
		d.Unknown(n.Kids[0], known)
	default:
		d.Fault(n, forms)
	}
}

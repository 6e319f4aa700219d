package clusterfile

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

func encode[T Cluster | Spec | Host | SSH](value T) *tree.Node {
	return encodeValue(reflect.ValueOf(value))
}

// encodeValue is the reverse of decode. It returns nil for what is empty, and never writes a literal secret.
func encodeValue(v reflect.Value) *tree.Node {
	if v.IsZero() {
		return nil
	}
	n := &tree.Node{Kind: tree.Map}
	switch value := v.Interface().(type) {
	case []Host:
		n = encodeHosts(value)
	case *Bastion:
		return encodeValue(v.Elem())
	case bool, uint16:
		return &tree.Node{Kind: tree.Bare, Text: fmt.Sprint(value)}
	case map[string]string:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			n.Put(key, tree.Str(value[key]))
		}
	case KubeletFields:
		return value.node()
	case Secret:
		encodeFields(n, v)
	case fmt.Stringer:
		return tree.Str(value.String())
	default:
		switch v.Kind() {
		case reflect.Struct:
			encodeFields(n, v)
		case reflect.Slice:
			n.Kind = tree.List
			for _, item := range v.Seq2() {
				if kid := encodeValue(item); kid != nil {
					n.Kids = append(n.Kids, kid)
				}
			}
		default:
			return tree.Str(v.String())
		}
	}
	if len(n.Kids) == 0 {
		return nil
	}
	return n
}

func encodeFields(n *tree.Node, v reflect.Value) {
	for _, f := range fieldsOf(v) {
		n.Put(f.name, encodeValue(f.value))
	}
}

// encodeHosts writes each host as briefly as its settings allow.
func encodeHosts(hosts []Host) *tree.Node {
	list := &tree.Node{Kind: tree.List}
	for h := range runs(hosts, sameSettings) {
		h.Address, h.SSH.Port = h.hostPort(h.SSH.Port), 0
		entry := encode(h)
		if entry == nil || len(entry.Kids) == 1 {
			entry = tree.Str(h.Address)
		}
		list.Kids = append(list.Kids, entry)
	}
	return list
}

func sameSettings(a, b Host) bool {
	a.Address = b.Address
	return reflect.DeepEqual(a, b)
}

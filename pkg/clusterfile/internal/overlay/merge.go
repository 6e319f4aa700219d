package overlay

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

func byName(key string) bool {
	return slices.Contains([]string{"extraargs", "kubeletextraargs", "extraenvs", "extravolumes"}, strings.ToLower(key))
}

func isSet(key string) bool {
	return slices.Contains([]string{"certSANs", "serverCertSANs", "peerCertSANs", "excludeCIDRs", "ignorePreflightErrors"}, key)
}

// Merge returns base as YAML, with the one of docs that is of its kind merged over it.
func Merge(base []byte, docs map[string]string) ([]byte, error) {
	merged, err := document(string(base))
	if err != nil {
		return nil, err
	}
	if text, ok := docs[merged.Get("kind").Value()]; ok {
		over, err := document(text)
		if err != nil {
			return nil, err
		}
		merged = merge(merged, over)
	}
	return []byte(merged.Block("")), nil
}

func document(text string) (*tree.Node, error) {
	var r tree.Report
	docs, _ := tree.ReadExact(text, &r)
	if len(r.Faults) > 0 {
		return nil, fmt.Errorf("line %d: %s", r.Faults[0].Line, r.Faults[0].Message)
	}
	if len(docs) != 1 || docs[0].Get("kind").Value() == "" {
		return nil, errors.New("want one document with a kind")
	}
	return docs[0], nil
}

func merge(base, over *tree.Node) *tree.Node {
	switch {
	case base.Kind != over.Kind:
		return over
	case over.Kind == tree.Map:
		index := map[string]int{}
		for i, kid := range base.Kids {
			index[kid.Key] = i
		}
		for _, kid := range over.Kids {
			if i, ok := index[kid.Key]; ok {
				base.Kids[i] = merge(base.Kids[i], kid)
			} else {
				base.Kids = append(base.Kids, kid)
			}
		}
	case over.Kind == tree.List && byName(over.Key):
		names, mounts := map[string]bool{}, map[string]bool{}
		for _, item := range over.Kids {
			names[item.Get("name").Value()] = true
			mounts[mountPath(item)] = item.Get("mountPath") != nil
		}
		base.Kids = slices.DeleteFunc(base.Kids, func(item *tree.Node) bool { return names[item.Get("name").Value()] || mounts[mountPath(item)] })
		base.Kids = append(base.Kids, over.Kids...)
	case over.Kind == tree.List && isSet(over.Key):
		seen := map[string]bool{}
		base.Kids = slices.DeleteFunc(append(base.Kids, over.Kids...), func(item *tree.Node) bool {
			twice := seen[item.Text]
			seen[item.Text] = true
			return twice
		})
	default:
		return over
	}
	return base
}

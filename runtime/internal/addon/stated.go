package addon

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

var secretKind = schema.GroupKind{Kind: "Secret"}

// stated is a value in an add-on's object.
type stated struct {
	// written is the value as the add-on has it.
	written any
	// stored is the same as the API would store it, before defaults: 0.5 as "500m", and nil for a false that it leaves out.
	stored any
}

// statedIn gives what an object states. builtIn says that its Go type is known, and with it the stored form.
func statedIn(object *unstructured.Unstructured) (s stated, builtIn bool) {
	written := object.DeepCopy().Object
	delete(written, "status")
	maps.DeleteFunc(asMap(written["metadata"]), func(key string, value any) bool {
		return key != "name" && (!hasContent(value) || !slices.Contains([]string{"labels", "annotations", "finalizers", "ownerReferences"}, key))
	})
	if object.GroupVersionKind().GroupKind() == secretKind {
		encodeStringData(written)
	}
	if typed, err := scheme.Scheme.New(object.GroupVersionKind()); err == nil {
		if text, err := json.Marshal(written); err == nil && json.Unmarshal(text, typed) == nil {
			if stored, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed); err == nil {
				return stated{written, stored}, true
			}
		}
	}
	return stated{written, written}, false
}

func encodeStringData(secret map[string]any) {
	data := map[string]any{}
	maps.Copy(data, asMap(secret["data"]))
	for key, value := range asMap(secret["stringData"]) {
		text, _ := value.(string)
		data[key] = base64.StdEncoding.EncodeToString([]byte(text))
	}
	delete(secret, "stringData")
	if len(data) > 0 {
		secret["data"] = data
	}
}

func (s stated) field(name string) stated {
	return stated{asMap(s.written)[name], asMap(s.stored)[name]}
}

func (s stated) items() (items []stated) {
	written, _ := s.written.([]any)
	stored, _ := s.stored.([]any)
	if len(stored) != len(written) {
		stored = written
	}
	for i := range written {
		items = append(items, stated{written[i], stored[i]})
	}
	return items
}

// matches compares a value that is only ever replaced whole. name is that of its field.
func (s stated) matches(name string, live any) bool {
	switch written := s.written.(type) {
	case nil:
		return true
	case map[string]any:
		if live == nil {
			return s.stored == nil
		}
		selector := slices.Contains([]string{"selector", "nodeSelector", "matchLabels"}, name)
		for key, value := range asMap(live) {
			// A plain value that was not stated is taken for a default. A selector has no defaults.
			if written[key] == nil && (selector || hasContent(value) && !hasContent(s.field(key).stored)) {
				return false
			}
		}
		for key := range written {
			if !s.field(key).matches(key, asMap(live)[key]) {
				return false
			}
		}
		return asMap(live) != nil
	case []any:
		list, _ := live.([]any)
		return slices.EqualFunc(s.items(), list, func(item stated, live any) bool { return item.matches("", live) })
	}
	return sameScalar(s.stored, live) || sameScalar(s.written, live)
}

// hasContent is true of a map or list that is not empty.
func hasContent(value any) bool {
	list, _ := value.([]any)
	return len(list) > 0 || len(asMap(value)) > 0
}

// sameScalar goes by the JSON text, in which 1 and 1.0 are the same.
func sameScalar(a, b any) bool {
	first, errA := json.Marshal(a)
	second, errB := json.Marshal(b)
	return errA == nil && errB == nil && string(first) == string(second)
}

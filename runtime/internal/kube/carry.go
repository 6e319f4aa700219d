package kube

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// edit names the fields of a pod template that someone has set.
type edit struct {
	Template corev1.PodTemplateSpec `json:"template"`
	Fields   fieldSet               `json:"fields"`
}

// fieldSet has the form of managedFields: f:NAME is a field, and k:KEY the item of a list that has the fields of KEY.
type fieldSet map[string]fieldSet

type jsonObject map[string]json.RawMessage

// withEdits gives a template with the edited fields of others, of which the last wins.
func withEdits(template corev1.PodTemplateSpec, edits []edit) (edited corev1.PodTemplateSpec, err error) {
	text, err := json.Marshal(template)
	if err != nil {
		return edited, err
	}
	for _, e := range edits {
		old, err := json.Marshal(e.Template)
		if err == nil {
			text, err = carry(text, old, e.Fields, "")
		}
		if err != nil {
			return edited, err
		}
	}
	err = json.Unmarshal(text, &edited)
	return edited, err
}

// carry merges only the collections. Anything else is taken whole, since half of a probe or a volume may not fit the other half.
func carry(made, old json.RawMessage, fields fieldSet, path string) (json.RawMessage, error) {
	switch path {
	case ".spec.containers[].image":
		return made, nil
	case "", ".metadata", ".metadata.labels", ".metadata.annotations", ".spec", ".spec.containers[]":
		return carryFields(made, old, fields, path)
	case ".spec.volumes", ".spec.containers", ".spec.containers[].env", ".spec.containers[].ports", ".spec.containers[].volumeMounts":
		return carryItems(made, old, fields, path)
	}
	return old, nil
}

// decodeBoth leaves into as it is if made is absent.
func decodeBoth[T jsonObject | []json.RawMessage](made, old json.RawMessage, into, from *T) error {
	if made == nil {
		return json.Unmarshal(old, from)
	}
	return errors.Join(json.Unmarshal(made, into), json.Unmarshal(old, from))
}

func carryFields(made, old json.RawMessage, fields fieldSet, path string) (json.RawMessage, error) {
	into, from := jsonObject{}, jsonObject{}
	err := decodeBoth(made, old, &into, &from)
	for name, value := range from {
		if below, edited := fields["f:"+name]; edited && err == nil {
			into[name], err = carry(into[name], value, below, path+"."+name)
		}
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(into)
}

// carryItems keeps the order of those that it adds, since a variable may refer to an earlier one.
func carryItems(made, old json.RawMessage, fields fieldSet, path string) (_ json.RawMessage, err error) {
	var into, from []json.RawMessage
	if err := decodeBoth(made, old, &into, &from); err != nil {
		return nil, err
	}
	for _, item := range from {
		for key, below := range fields {
			if !hasKey(item, key) {
				continue
			}
			at := slices.IndexFunc(into, func(other json.RawMessage) bool { return hasKey(other, key) || sharePortName(item, other) })
			if at < 0 {
				into = append(into, item)
			} else if into[at], err = carry(into[at], item, below, path+"[]"); err != nil {
				return nil, err
			}
		}
	}
	return json.Marshal(into)
}

// sharePortName finds a port whose number was changed. A container may not have two of one name.
func sharePortName(a, b json.RawMessage) bool {
	var one, other corev1.ContainerPort
	return json.Unmarshal(a, &one) == nil && json.Unmarshal(b, &other) == nil && one.ContainerPort != 0 && one.Name != "" && one.Name == other.Name
}

func hasKey(item json.RawMessage, key string) bool {
	var want, has jsonObject
	text, isKey := strings.CutPrefix(key, "k:")
	if !isKey || json.Unmarshal([]byte(text), &want) != nil || json.Unmarshal(item, &has) != nil {
		return false
	}
	for name, value := range want {
		if !bytes.Equal(has[name], value) {
			return false
		}
	}
	return true
}

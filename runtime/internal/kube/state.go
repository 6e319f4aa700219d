package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"
)

// listLimit bounds each list of State.
const listLimit = 2000

// State gives to add, by file name, the API's own checks, the Nodes, and the system's pods and events.
// It asks for no Secret and no ConfigMap, and stops at the first request that fails.
func (c *Client) State(ctx context.Context, add func(name, text string)) error {
	// A server that is not ready says why in the body, and may still answer the rest.
	if body, _ := c.typed.Discovery().RESTClient().Get().AbsPath("/readyz").Param("verbose", "").MaxRetries(0).DoRaw(ctx); len(body) > 0 {
		add("readyz.txt", string(body))
	}
	for _, list := range []struct{ name, resource, namespace string }{
		{"nodes", "nodes", ""}, {"pods-kube-system", "pods", metav1.NamespaceSystem}, {"pods-kube-flannel", "pods", "kube-flannel"},
	} {
		text, err := c.objects(ctx, list.resource, list.namespace)
		if err != nil {
			return fmt.Errorf("listing %s: %w", list.resource, err)
		}
		add(list.name+".yaml", text)
	}
	text, err := c.events(ctx)
	if err != nil {
		return fmt.Errorf("listing events: %w", err)
	}
	add("events.txt", text)
	return nil
}

func (c *Client) objects(ctx context.Context, resource, namespace string) (string, error) {
	list, err := c.dynamic.Resource(schema.GroupVersionResource{Version: "v1", Resource: resource}).Namespace(namespace).
		List(ctx, metav1.ListOptions{Limit: listLimit})
	if err != nil {
		return "", err
	}
	var text strings.Builder
	if list.GetContinue() != "" {
		fmt.Fprintf(&text, "# Only the first %d are here.\n", listLimit)
	}
	for _, item := range list.Items {
		annotations := item.GetAnnotations()
		delete(annotations, corev1.LastAppliedConfigAnnotation)
		item.SetAnnotations(annotations)
		item.SetManagedFields(nil)
		data, err := yaml.Marshal(item.Object)
		if err != nil {
			return "", err
		}
		text.WriteString("---\n" + string(data))
	}
	return text.String(), nil
}

// events gives a line for each, the oldest first.
func (c *Client) events(ctx context.Context) (string, error) {
	var lines []string
	for _, where := range [][2]string{{metav1.NamespaceSystem, ""}, {"kube-flannel", ""}, {metav1.NamespaceDefault, "involvedObject.kind=Node"}} {
		list, err := c.typed.CoreV1().Events(where[0]).List(ctx, metav1.ListOptions{FieldSelector: where[1], Limit: listLimit})
		if err != nil {
			return "", err
		}
		if list.Continue != "" {
			lines = append(lines, fmt.Sprintf("# Only %d of those in %s are here.\n", listLimit, where[0]))
		}
		for _, e := range list.Items {
			at, about := e.LastTimestamp.Time, e.InvolvedObject
			if at.IsZero() {
				at = e.EventTime.Time
			}
			lines = append(lines, fmt.Sprintf("%s %s %s %s %s (x%d): %s\n", at.UTC().Format(time.RFC3339), e.Type, e.Reason,
				about.Kind, strings.TrimPrefix(about.Namespace+"/"+about.Name, "/"), max(e.Count, 1), e.Message))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, ""), nil
}

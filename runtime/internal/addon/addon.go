// Package addon reads manifests and Helm charts, and brings them into a cluster.
package addon

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/distribution/reference"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/record"
)

// Addon is an add-on whose content is in hand and well formed.
type Addon struct {
	// Record is what the cluster will remember once the add-on is ready.
	Record record.Addon

	spec    clusterfile.Addon
	objects []*unstructured.Unstructured
	// archive and values are parsed for each use, since Helm alters what it is given.
	archive []byte
	values  [][]byte
}

// New reads manifests, or a chart's archive and its values files. fill replaces the placeholders in all but the archive.
func New(spec clusterfile.Addon, content []byte, values [][]byte, fill *strings.Replacer) (*Addon, error) {
	a := &Addon{spec: spec, Record: record.Addon{Name: spec.Name, Chart: spec.Manifest == "", Namespace: cmp.Or(spec.Namespace, "default")}}
	digest := sha256.New()
	note := func(name string, data []byte) { fmt.Fprintf(digest, "%q %x\n", name, sha256.Sum256(data)) }
	note("namespace", []byte(a.Record.Namespace))
	if a.Record.Chart {
		a.archive = content
		for _, text := range values {
			a.values = append(a.values, []byte(fill.Replace(string(text))))
		}
		chart, merged, err := a.load()
		if err != nil {
			return nil, err
		}
		files := map[string][]byte{}
		for _, f := range chart.Raw {
			files[f.Name] = f.Data
		}
		text, err := json.Marshal([]any{files, merged})
		if err != nil {
			return nil, err
		}
		note("chart", text)
	} else {
		var err error
		if a.objects, err = parse(fill.Replace(string(content))); err != nil {
			return nil, err
		}
		if len(a.objects) == 0 {
			return nil, errors.New("it holds no object")
		}
		for _, object := range a.objects {
			text, err := object.MarshalJSON()
			if err != nil {
				return nil, err
			}
			note("object", text)
			a.Record.Objects = append(a.Record.Objects, a.identify(object))
		}
	}
	a.Record.Digest = checksum.Hex(digest)
	return a, nil
}

func (a *Addon) identify(object *unstructured.Unstructured) record.Object {
	kind := object.GroupVersionKind()
	return record.Object{Group: kind.Group, Kind: kind.Kind, Namespace: cmp.Or(object.GetNamespace(), a.Record.Namespace), Name: object.GetName()}
}

func (a *Addon) timeout() time.Duration { return cmp.Or(time.Duration(a.spec.Timeout), 5*time.Minute) }

func parse(manifests string) (objects []*unstructured.Unstructured, err error) {
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifests))
	for n := 1; ; n++ {
		var text json.RawMessage
		if err := decoder.Decode(&text); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, fmt.Errorf("document %d: %w", n, err)
		}
		if len(text) == 0 || string(text) == "null" {
			continue
		}
		// The library's own error would quote the document, which may be a Secret.
		fault := fmt.Errorf("document %d lacks apiVersion, kind or metadata.name", n)
		keep := func(item runtime.Object) error {
			object, ok := item.(*unstructured.Unstructured)
			if !ok || object.GetAPIVersion() == "" || object.GetName() == "" && object.GetGenerateName() == "" {
				return fault
			}
			objects = append(objects, object)
			return nil
		}
		decoded, _, err := unstructured.UnstructuredJSONScheme.Decode(text, nil, nil)
		if err != nil {
			return nil, fault
		}
		if list, ok := decoded.(*unstructured.UnstructuredList); ok {
			err = list.EachListItem(keep)
		} else {
			err = keep(decoded)
		}
		if err != nil {
			return nil, err
		}
	}
}

// Images lists what the add-on's containers name, in any kind of object. A chart is rendered for that, with no cluster.
func (a *Addon) Images(ctx context.Context, kubernetes string) ([]string, error) {
	objects := a.objects
	if a.Record.Chart {
		manifests, err := a.template(ctx, kubernetes)
		if err == nil {
			objects, err = parse(manifests)
		}
		if err != nil {
			return nil, fmt.Errorf("rendering the chart to find its images: %w", err)
		}
	}
	var refs []string
	for _, object := range objects {
		refs = append(refs, containerImages(object.Object)...)
	}
	for i, ref := range refs {
		named, err := reference.ParseDockerRef(ref)
		if err != nil {
			return nil, fmt.Errorf("a container's image %q is not a reference: %w", ref, err)
		}
		refs[i] = named.String()
	}
	slices.Sort(refs)
	return slices.Compact(refs), nil
}

// containerImages walks decoded JSON.
func containerImages(value any) (refs []string) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			refs = append(refs, containerImages(item)...)
		}
	case map[string]any:
		for key, inner := range value {
			list, isList := inner.([]any)
			if !isList || key != "containers" && key != "initContainers" {
				refs = append(refs, containerImages(inner)...)
				continue
			}
			for _, item := range list {
				container, _ := item.(map[string]any)
				if ref, _ := container["image"].(string); ref != "" {
					refs = append(refs, ref)
				}
			}
		}
	}
	return refs
}

func mergeValues(files [][]byte) (map[string]any, error) {
	merged := map[string]any{}
	for i, text := range files {
		values, err := loader.LoadValues(bytes.NewReader(text))
		if err != nil {
			return nil, fmt.Errorf("values file %d: %w", i+1, err)
		}
		merged = loader.MergeMaps(merged, values)
	}
	return merged, nil
}

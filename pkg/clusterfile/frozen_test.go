package clusterfile

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

// Users and masters keep files like those in testdata/v1, so these are never edited. Beside each is a list of every
// value that it gives, defaults included. A later release may give further values; a new field gets a new sample.
func TestFilesOfV1MeanWhatTheyMeant(t *testing.T) {
	paths, err := filepath.Glob("testdata/v1/*.yaml")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no samples: %v", err)
	}
	for _, path := range paths {
		c := mustParse(t, sample(t, "v1/"+strings.TrimSuffix(filepath.Base(path), ".yaml")))
		// Masters hold this form of it.
		stored, err := c.Marshal()
		if err != nil {
			t.Fatal(err)
		}
		want, err := os.ReadFile(strings.TrimSuffix(path, ".yaml") + ".txt")
		if err != nil {
			t.Fatal(err)
		}
		for form, got := range map[string][]string{"as written": valuesOf(t, c), "as stored": valuesOf(t, mustParse(t, string(stored)))} {
			for line := range strings.Lines(string(want)) {
				if !slices.Contains(got, strings.TrimSpace(line)) {
					t.Errorf("%s, %s, no longer gives %s", path, form, line)
				}
			}
		}
	}
}

// valuesOf lists a cluster's values, and those of its further documents, as "path = JSON".
func valuesOf(t *testing.T, c *Cluster) []string {
	data, err := json.Marshal(c)
	if err != nil {
		t.Fatal(err)
	}
	values := leaves(clusterKind, data)
	for _, kind := range furtherKinds() {
		if data, err = c.Merge([]byte("kind: " + kind)); err == nil {
			data, err = yaml.YAMLToJSON(data)
		}
		if err != nil {
			t.Fatal(err)
		}
		values = append(values, leaves(kind, data)...)
	}
	return values
}

func leaves(path string, data json.RawMessage) (values []string) {
	var object map[string]json.RawMessage
	var list []json.RawMessage
	switch {
	case json.Unmarshal(data, &object) == nil:
		for _, key := range slices.Sorted(maps.Keys(object)) {
			values = append(values, leaves(path+"."+key, object[key])...)
		}
	case json.Unmarshal(data, &list) == nil:
		for i, item := range list {
			values = append(values, leaves(fmt.Sprintf("%s[%d]", path, i), item)...)
		}
	default:
		values = []string{path + " = " + string(data)}
	}
	return values
}

func TestANewerFileIsRefusedWhateverElseHasChanged(t *testing.T) {
	newer := strings.Replace(minimal, "installer/v1", "installer/v2", 1)
	for _, text := range []string{
		newer + "  pools: []\n",
		strings.Replace(newer, "kind: Cluster", "kind: Site", 1),
		newer + "---\napiVersion: installer/v2\nkind: Pool\n",
	} {
		const want = "f:1: apiVersion: this installer reads only installer/v1; use a newer installer for installer/v2"
		if _, err := tryParse(text); err == nil || err.Error() != want {
			t.Errorf("got %v\nin:\n%s", err, text)
		}
	}
}

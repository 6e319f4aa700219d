package addon

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/installer/installer/pkg/clusterfile"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func manifest(name, text string) *Addon {
	return must(New(clusterfile.Addon{Name: name, Manifest: "x", Namespace: "site", Timeout: 20e9}, []byte(text), nil, strings.NewReplacer()))
}

func chartWith(t *testing.T, name, template, values string) *Addon {
	dir := filepath.Join(t.TempDir(), "chart")
	if err := os.CopyFS(dir, fstest.MapFS{
		"Chart.yaml":       {Data: []byte("apiVersion: v2\nname: web\nversion: 1.0.0\nkubeVersion: '>=1.30.0'\n")},
		"templates/a.yaml": {Data: []byte(template)},
	}); err != nil {
		t.Fatal(err)
	}
	spec := clusterfile.Addon{Name: name, Chart: dir, Namespace: "charts", Timeout: 20e9}
	return must(New(spec, must(Pack(dir)), [][]byte{[]byte(values)}, strings.NewReplacer("${HOST}", "api")))
}

const pod = "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {initContainers: [{image: busybox}], containers: [{image: 'example.com/app:1'}]}}\n"

func TestImagesAreFoundInManifestsListsChartsAndTheirHooks(t *testing.T) {
	const hooks = `apiVersion: v1
kind: Pod
metadata: {generateName: a, annotations: {helm.sh/hook: pre-install}}
spec: {containers: [{image: "{{ .Values.image }}"}]}
---
apiVersion: v1
kind: Pod
metadata: {name: b, annotations: {helm.sh/hook: test}}
spec: {containers: [{image: only-for-tests}]}
`
	const both = "docker.io/library/busybox:latest example.com/app:1"
	for a, want := range map[*Addon]string{
		manifest("a", "# nothing\n---\n"+pod):                       both,
		manifest("a", "apiVersion: v1\nkind: List\nitems:\n- "+pod): both,
		chartWith(t, "a", hooks, "image: example.com/${HOST}:2"):    "example.com/api:2",
	} {
		if got, err := a.Images(t.Context(), "v1.37.2"); err != nil || strings.Join(got, " ") != want {
			t.Errorf("got %v, %v; want %s", got, err, want)
		}
	}
}

func TestTheDigestFollowsContentAndNotComments(t *testing.T) {
	digest := func(a *Addon) string { return a.Record.Digest }
	if digest(manifest("a", pod)) != digest(manifest("a", "# note\n"+pod)) || digest(chartWith(t, "a", pod, "a: 1")) != digest(chartWith(t, "a", pod, "a: 1 # note")) {
		t.Error("a comment changes it")
	}
	if digest(manifest("a", pod)) == digest(manifest("a", strings.Replace(pod, ":1", ":2", 1))) || digest(chartWith(t, "a", pod, "a: 1")) == digest(chartWith(t, "a", pod, "a: 2")) {
		t.Error("a value does not change it")
	}
}

func FuzzManifestsAreReadOrRefusedWithoutBeingQuoted(f *testing.F) {
	for _, seed := range []string{pod, "", "[1]", "stringData: {password: hunter2}", "{kind: Secret, stringData: {password: hunter2}}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		a, err := New(clusterfile.Addon{Manifest: "x"}, []byte(text), nil, strings.NewReplacer())
		if err == nil && len(a.Record.Objects) == 0 || err != nil && strings.Contains(err.Error(), `"password":"hunter2"`) {
			t.Errorf("got %v", err)
		}
	})
}

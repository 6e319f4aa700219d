package inputs_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/addon"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/bundle"
	"github.com/installer/installer/runtime/internal/inputs"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func pod(image string) []byte {
	return []byte("{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{image: '" + image + "'}]}}")
}

func TestEverySourceIsReadAndABundleThenStandsInForAll(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("HOME", dir)
	t.Setenv("DOCKER_CONFIG", dir)
	site := filepath.Join(dir, "site")
	if err := os.CopyFS(site, fstest.MapFS{
		"chart/Chart.yaml": {Data: []byte("apiVersion: v2\nname: web\nversion: 1.0.0\n")}, "chart/values.yaml": {Data: []byte("tag: 0")},
		"chart/templates/a.yaml": {Data: pod("a.test/{{ .Release.Name }}:{{ .Values.tag }}")}, "values.yaml": {Data: []byte("tag: ${INSTALLER_API_PORT}")},
		"folder/a.yaml": {Data: pod("a.test/folder:1")}, "folder/b/c.yml": {Data: pod("external.test/left:1")}, "folder/README": {Data: []byte("text")},
		"hook": {Data: []byte("true")},
	}); err != nil {
		t.Fatal(err)
	}
	chart, mux := must(addon.Pack(filepath.Join(site, "chart"))), http.NewServeMux()
	mux.Handle("/v2/", registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	mux.Handle("/", http.FileServerFS(fstest.MapFS{
		"a.yaml": {Data: pod("a.test/url:1")}, "charts/web.tgz": {Data: chart},
		"charts/index.yaml": {Data: fmt.Appendf(nil, "entries: {web: [{version: 1.0.0, digest: %s, urls: [web.tgz]}]}", bundle.BlobOf(chart).SHA256)},
	}))
	server := httptest.NewServer(mux)
	defer server.Close()
	artifact := must(mutate.AppendLayers(empty.Image, static.NewLayer(chart, "application/vnd.cncf.helm.chart.content.v1.tar+gzip")))
	if err := remote.Write(must(name.ParseReference(server.Listener.Addr().String()+"/web:1.0.0")), artifact); err != nil {
		t.Fatal(err)
	}
	text := `{apiVersion: installer/v1, kind: Cluster, metadata: {name: a}, spec: {kubernetes: v1.37.2, masters: [192.0.2.11],
  registry: {external: [{address: external.test}]}, hooks: [{name: a, when: after-install, script: hook}],
  addons: [{name: folder, manifest: folder}, {name: local, chart: chart, values: [values.yaml]}, {name: url, manifest: "https://a.test/a.yaml"},
    {name: repo, repository: "https://a.test/charts/web", version: 1.0.0}, {name: oci, chart: "oci://a.test/web", version: 1.0.0}]}}`
	load := func(text string, b *bundle.Bundle) (*inputs.Inputs, error) {
		in := &inputs.Inputs{File: must(clusterfile.Parse(strings.NewReader(text), "Clusterfile", site)), Bundle: b}
		in.Store = artifacts.NewStore(artifacts.Options{Bundle: b, CacheDir: filepath.Join(dir, "cache"), Mirrors: map[string]string{"a.test": server.URL}})
		return in, errors.Join(in.LoadAddons(t.Context()), in.LoadHooks(clusterfile.AfterInstall))
	}
	online := must(load(text, nil))
	if got := strings.Join(must(online.AddonImages(t.Context())), " "); got != "a.test/folder:1 a.test/local:6443 a.test/oci:0 a.test/repo:0 a.test/url:1" {
		t.Errorf("got the images %s", got)
	}

	var catalog bundle.Catalog
	var packed bytes.Buffer
	content := map[bundle.Blob][]byte{}
	for name, data := range online.Files {
		content[bundle.BlobOf(data)], catalog.Files = data, append(catalog.Files, bundle.File{Name: name, Blob: bundle.BlobOf(data)})
	}
	err := bundle.Write(&packed, catalog, func(b bundle.Blob) (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content[b])), nil })
	if err := errors.Join(err, os.WriteFile(filepath.Join(dir, "bundle"), packed.Bytes(), 0o600), os.RemoveAll(site)); err != nil {
		t.Fatal(err)
	}
	server.Close()
	b := must(bundle.Open(filepath.Join(dir, "bundle")))
	defer b.Close()
	offline := must(load(text, b))
	for i, a := range offline.Addons {
		if a.Record.Digest != online.Addons[i].Record.Digest || offline.Hooks[0].Digest != online.Hooks[0].Digest {
			t.Errorf("%s or the hook differs", a.Record.Name)
		}
	}
	if _, err := load(strings.Replace(text, "1.0.0", "1.0.1", 1), b); err == nil || !strings.Contains(err.Error(), "web 1.0.1 of add-on repo") {
		t.Errorf("another version of a chart gives %v", err)
	}
}

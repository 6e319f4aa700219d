package render_test

import (
	"encoding/base64"
	"maps"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/render"
)

func registryOf(t *testing.T, sections string) render.Registry {
	file, err := clusterfile.Parse(strings.NewReader("apiVersion: installer/v1\nkind: Cluster\nmetadata: {name: c}\nspec:\n  kubernetes: v1.34.3\n  masters: [192.0.2.11]\n"+sections), "Clusterfile", "/site")
	if err != nil {
		t.Fatal(err)
	}
	c, err := render.New(file)
	if err != nil {
		t.Fatal(err)
	}
	return c.Registry()
}

// loginsIn gives the login that containerd would send to each host of a hosts.toml, and under "" to the registry itself.
func loginsIn(t *testing.T, f render.File) map[string]string {
	type host struct {
		Header struct{ Authorization string }
	}
	var parsed struct {
		Header struct{ Authorization string }
		Host   map[string]host
	}
	if err := toml.Unmarshal(f.Data, &parsed); err != nil {
		t.Fatal(err)
	}
	parsed.Host[""] = host{parsed.Header}
	logins := map[string]string{}
	for name, h := range parsed.Host {
		login, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(h.Header.Authorization, "Basic "))
		logins[name] = string(login)
	}
	return logins
}

func TestEachLoginGoesToItsOwnServerAndEachRegistryToItsOwnPlace(t *testing.T) {
	reg := registryOf(t, `  registry:
    local: {enabled: true, username: site, password: {env: A}}
    mirrors: [{registry: docker.io, urls: ["https://harbor.example/hub", "https://open.example"]}]
    external:
      - {address: index.docker.io, username: me, password: {env: B}}
      - {address: harbor.example, username: robot, password: {env: C}}
      - {address: "registry.cluster.local:5000", username: other, password: {env: D}}
`)
	files := map[string]render.File{}
	for _, f := range reg.HostFiles(render.Credentials{Local: "a", Passwords: map[string]string{"index.docker.io": "b", "harbor.example": "c"}}) {
		files[f.Path] = f
	}
	const local = "https://registry.cluster.local:5000/v2/by-registry/"
	want := map[string]string{"": "me:b", local + "docker.io": "site:a", "https://harbor.example/v2/hub": "robot:c", "https://open.example/v2": ""}
	if got := loginsIn(t, files[render.HostsFile("docker.io")]); !maps.Equal(got, want) {
		t.Errorf("docker.io has %q", got)
	}
	route := reg.Route("quay.example:8443", files[reg.OwnHosts()].Data)
	if got := loginsIn(t, route); !maps.Equal(got, map[string]string{"": "", local + "quay.example__8443": "site:a"}) || route.Mode != 0o600 {
		t.Errorf("the route has %q", got)
	}
	if _, has := files[render.DefaultHosts]; has {
		t.Error("every registry leads to the local one")
	}
}

func TestWithTheHostsOwnContainerdLoginsGoToKubelet(t *testing.T) {
	reg := registryOf(t, "  containerd: {existing: true}\n  registry: {external: [{address: registry-1.docker.io, username: me, password: {env: B}}]}\n")
	files := reg.HostFiles(render.Credentials{Passwords: map[string]string{"registry-1.docker.io": "b"}})
	if len(files) != 1 || files[0].Path != "/var/lib/kubelet/config.json" || files[0].Mode != 0o600 || string(files[0].Data) != `{"auths":{"docker.io":{"auth":"bWU6Yg=="}}}`+"\n" {
		t.Errorf("got %q", files)
	}
}

package render

import (
	"bytes"
	"fmt"
	"net/netip"
	"os/exec"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/installer/installer/pkg/clusterfile"
)

func awkward() []string {
	return []string{"plain", `a"b`, "a'b", "$(echo x)", "`echo x`", "$HOME", `a\`, "a\nb: c", "{{.Name}}", "a #b", "012345", "null", "é"}
}

func settings(spec string) (*clusterfile.Cluster, error) {
	const head = "apiVersion: installer/v1\nkind: Cluster\nmetadata: {name: prod}\nspec:\n  kubernetes: v1.37.2\n  masters: [192.0.2.11]\n  "
	return clusterfile.Parse(strings.NewReader(head+spec), "Clusterfile", "/")
}

func rendered(t *testing.T, file *clusterfile.Cluster, n Node, path string) []byte {
	t.Helper()
	c, err := New(file)
	if err != nil {
		t.Fatal(err)
	}
	n.IPs = clusterfile.Addresses{netip.MustParseAddr("192.0.2.21")}
	files, err := c.Preview(n, nil)
	for _, f := range files {
		if f.Path == path {
			return f.Data
		}
	}
	t.Fatalf("no %s: %v", path, err)
	return nil
}

// variableIn reads a file as sh does, whose quoting systemd's environment files share.
func variableIn(t *testing.T, file []byte, name string) string {
	t.Helper()
	if _, err := exec.LookPath("sh"); err != nil {
		t.Skip("this test needs sh")
	}
	sh := exec.CommandContext(t.Context(), "sh")
	sh.Dir, sh.Stdin = t.TempDir(), bytes.NewReader(fmt.Appendf(file, "\nprintf %%s \"$%s\"", name))
	out, err := sh.Output()
	if err != nil {
		t.Fatalf("%v in:\n%s", err, file)
	}
	return string(out)
}

func TestWhatAHostTellsStaysText(t *testing.T) {
	file, err := settings("")
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range awkward() {
		n := Node{Name: text, Interface: text, Taints: []clusterfile.Taint{{Key: "k", Value: text, Effect: "NoSchedule"}}}
		var join struct {
			NodeRegistration struct {
				Name   string
				Taints []struct{ Value string }
			}
		}
		err := yaml.Unmarshal(rendered(t, file, n, KubeadmPath), &join)
		if got := join.NodeRegistration; err != nil || got.Name != text || len(got.Taints) != 1 || got.Taints[0].Value != text {
			t.Errorf("%q became %+v, %v", text, got, err)
		}
		if got := variableIn(t, rendered(t, file, n, "/etc/installer/host.env"), "INTERFACE"); got != text {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func TestLabelsNamesAndProxyPasswordsArriveAsTextOrAreRefused(t *testing.T) {
	proxies := 0
	for _, text := range append(awkward(), "$(true)", "p%24w") {
		if file, err := settings("nodes: [{address: 192.0.2.21, labels: {k: " + quote(text) + "}}]"); err == nil {
			if got := file.Spec.Nodes[0].Labels["k"]; got != text || strings.ContainsAny(got, "\"'$\n") {
				t.Errorf("label %q became %q", text, got)
			}
		}
		if _, err := settings("nodes: [{address: 192.0.2.21, name: " + quote(text) + "}]"); err == nil && strings.ContainsAny(text, "\"'$\n") {
			t.Errorf("name %q was taken", text)
		}
		url := "http://user:" + text + "@proxy.example.com:3128"
		if file, err := settings("proxy: {https: " + quote(url) + "}"); err == nil {
			proxies++
			if got := variableIn(t, rendered(t, file, Node{Name: "w1"}, "/etc/installer/proxy.env"), "HTTPS_PROXY"); got != url {
				t.Errorf("%q became %q", url, got)
			}
		}
	}
	if proxies < 3 {
		t.Errorf("only %d passwords were taken", proxies)
	}
}

package addon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	releasecommon "helm.sh/helm/v4/pkg/release/common"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/installer/installer/runtime/internal/kube"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/wait"
)

// realAPI starts etcd and an API server on loopback. No controller runs, so the tests play that part.
func realAPI(t *testing.T) (*kube.Client, *Cluster) {
	server, etcd := os.Getenv("TEST_KUBE_APISERVER"), os.Getenv("TEST_ETCD")
	if server == "" || etcd == "" {
		const why = "set TEST_KUBE_APISERVER and TEST_ETCD to those programs"
		fmt.Fprintf(os.Stderr, "SKIPPED %s: %s\n", t.Name(), why)
		t.Skip(why)
	}
	dir, authority := t.TempDir(), must(pki.New(pki.Policy{KeyType: "ECDSA-P256", Lifetime: time.Hour, CALifetime: time.Hour}))
	cert, key, err := authority.Serving("kubernetes", nil)
	write := func(name string, data []byte) error { return os.WriteFile(filepath.Join(dir, name), data, 0o600) }
	if err := errors.Join(err, write("crt", cert), write("key", key), write("ca", authority.CACert())); err != nil {
		t.Fatal(err)
	}
	port := func() int {
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		defer listener.Close()
		return listener.Addr().(*net.TCPAddr).Port
	}
	store, api := fmt.Sprintf("http://127.0.0.1:%d", port()), port()
	for program, args := range map[string]string{
		etcd: fmt.Sprintf("--unsafe-no-fsync --listen-client-urls %s --advertise-client-urls %[1]s --listen-peer-urls http://127.0.0.1:%d", store, port()),
		server: fmt.Sprintf("--etcd-servers %s --bind-address 127.0.0.1 --advertise-address 192.0.2.1 --endpoint-reconciler-type none --secure-port %d "+
			"--tls-cert-file crt --tls-private-key-file key --client-ca-file ca --service-account-key-file key --service-account-signing-key-file key "+
			"--service-account-issuer test --service-cluster-ip-range 198.19.0.0/24", store, api),
	} {
		cmd := exec.CommandContext(t.Context(), program, strings.Fields(args)...)
		cmd.Dir = dir
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = cmd.Wait() })
	}
	config := must(authority.APIClientTLS(pki.Identity{User: "installer", Groups: []string{"system:masters"}}))
	client := must(kube.New(config, func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", fmt.Sprint("127.0.0.1:", api))
	}))
	if err := wait.For(t.Context(), 3*time.Minute, client.Ready); err != nil {
		t.Fatal(err)
	}
	return client, must(Connect(client.Config()))
}

const widgets = `apiVersion: example.com/v1
kind: Widget
metadata: {name: first}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`

func configMap(name string) string {
	return "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + name + "}\n"
}

func TestOnARealAPIServer(t *testing.T) {
	client, c := realAPI(t)
	ctx := t.Context()
	expect := func(t *testing.T, err error, want string) {
		t.Helper()
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Fatalf("got %v, want %q", err, want)
		}
	}
	briefly := func(a *Addon) *Addon { a.spec.Timeout = 2e9; return a }

	t.Run("an object may come before its kind, and a prune takes only what the add-on made and nothing keeps", func(t *testing.T) {
		expect(t, c.ensureNamespace(ctx, "site"), "")
		maps := c.typed.CoreV1().ConfigMaps("site")
		must(maps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "theirs"}}, metav1.CreateOptions{}))
		a := manifest("a", widgets+configMap("theirs")+configMap("ours")+configMap("kept")+configMap("moved"))
		expect(t, errors.Join(c.Apply(ctx, a), c.Apply(ctx, a), c.Apply(ctx, manifest("b", configMap("moved")))), "")
		expect(t, c.Prune(ctx, "a", a.Record.Objects, manifest("c", configMap("kept")).Record.Objects), "")
		var left []string
		for _, m := range must(maps.List(ctx, metav1.ListOptions{})).Items {
			left = append(left, m.Name)
		}
		kind, _, err := c.resource(a.Record.Objects[0])
		expect(t, err, "")
		if got := strings.Join(left, " "); got != "kept moved theirs" || len(must(kind.List(ctx, metav1.ListOptions{})).Items) > 0 {
			t.Errorf("left: %s, or the widget", got)
		}
	})
	t.Run("a workload is awaited", func(t *testing.T) {
		a := briefly(manifest("d", `{apiVersion: apps/v1, kind: Deployment, metadata: {name: d}, spec: {selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}}`))
		expect(t, c.Apply(ctx, a), "deployment/d: ")
		must(c.typed.AppsV1().Deployments("site").Patch(ctx, "d", types.MergePatchType, []byte(`{"status": {"observedGeneration": 1, "replicas": 1,
			"updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1, "conditions": [{"type": "Available", "status": "True"},
			{"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"}]}}`), metav1.PatchOptions{}, "status"))
		expect(t, c.Apply(ctx, a), "")
	})
	t.Run("a webhook is awaited, and an invalid object is not", func(t *testing.T) {
		expect(t, c.Apply(ctx, briefly(manifest("w", `{apiVersion: v1, kind: Service, metadata: {name: w}, spec: {ports: [{port: 443}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: w}, webhooks: [
  {name: w.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: site, name: w}}}]}`))), "w.example.com does not answer")
		if err := c.Apply(ctx, manifest("i", configMap("i")+"dta: {}\n")); err == nil || strings.Contains(err.Error(), "gave up") {
			t.Errorf("got %v", err)
		}
	})
	t.Run("a chart is a real release, which gets over an interruption and is uninstalled", func(t *testing.T) {
		template := configMap("web") + "data: {v: '{{ .Values.v }}'}\n" + "---\napiVersion: example.com/v1\nkind: Widget\nmetadata: {name: web}\n"
		a := chartWith(t, "web", template, "v: 1")
		expect(t, must(Connect(client.Config())).Apply(ctx, a), "")
		helm, last, err := c.helm(a.Record)
		expect(t, err, "")
		last.SetStatus(releasecommon.StatusPendingInstall, "")
		expect(t, errors.Join(helm.Releases.Update(last), c.Apply(ctx, chartWith(t, "web", template, "v: 2"))), "")
		deployed := must(c.typed.CoreV1().Secrets("charts").List(ctx, metav1.ListOptions{LabelSelector: "owner=helm,status=deployed,version=2"}))
		if got := must(c.typed.CoreV1().ConfigMaps("charts").Get(ctx, "web", metav1.GetOptions{})); got.Data["v"] != "2" || len(deployed.Items) != 1 {
			t.Errorf("got %v and %d releases", got.Data, len(deployed.Items))
		}
		expect(t, errors.Join(c.Uninstall(t.Context(), a.Record), c.Uninstall(t.Context(), a.Record)), "")
		_, err = c.typed.CoreV1().ConfigMaps("charts").Get(ctx, "web", metav1.GetOptions{})
		expect(t, err, "not found")
	})
	t.Run("records are stored and forgotten", func(t *testing.T) {
		expect(t, errors.Join(client.SaveAddon(ctx, manifest("a", pod).Record), client.SaveAddon(ctx, manifest("b", pod).Record), client.ForgetAddon(ctx, "a")), "")
		if got := must(client.Addons(ctx)); len(got) != 1 || got[0].Name != "b" || len(got[0].Objects) != 1 {
			t.Errorf("got %+v", got)
		}
	})
}

package addon

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	helmkube "helm.sh/helm/v4/pkg/kube"
	releasecommon "helm.sh/helm/v4/pkg/release/common"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/wait"
)

const gadgets = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.NAME.example.com}
spec:
  group: NAME.example.com
  scope: Namespaced
  preserveUnknownFields: false
  names: {kind: Gadget, plural: gadgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`

// driftScene is testdata/drift.yaml as one add-on, in a namespace of the same name.
type driftScene struct {
	*testing.T
	cluster *Cluster
	addon   *Addon
	name    string
}

func newDriftScene(t *testing.T, c *Cluster, name string) driftScene {
	objects := strings.ReplaceAll(string(must(os.ReadFile("testdata/drift.yaml"))), "NAME", name)
	crd := strings.ReplaceAll(gadgets, "NAME", name)
	spec, content := clusterfile.Addon{Name: name, Manifest: "x", Namespace: name, Timeout: 60e9}, []byte(objects+"---\n"+crd)
	if name == "chart" {
		dir := filepath.Join(t.TempDir(), "chart")
		const hook = "{apiVersion: v1, kind: ConfigMap, metadata: {name: hook, annotations: {helm.sh/hook: post-install, helm.sh/hook-delete-policy: hook-succeeded}}}"
		if err := os.CopyFS(dir, fstest.MapFS{
			"Chart.yaml":          {Data: []byte("apiVersion: v2\nname: web\nversion: 1.0.0\n")},
			"crds/a.yaml":         {Data: []byte(crd)},
			"templates/a.yaml":    {Data: []byte(strings.ReplaceAll(objects, "hunter2", "x{{ randAlpha 9 }}"))},
			"templates/hook.yaml": {Data: []byte("---\n" + hook)},
		}); err != nil {
			t.Fatal(err)
		}
		spec.Manifest, spec.Chart, content = "", dir, must(Pack(dir))
	}
	go playControllers(t.Context(), c, name)
	return driftScene{t, c, must(New(spec, content, nil, strings.NewReplacer())), name}
}

// playControllers keeps the Deployment ready and completes the Job.
func playControllers(ctx context.Context, c *Cluster, namespace string) {
	const job = `{"status": {"startTime": "2026-01-01T00:00:00Z", "completionTime": "2026-01-01T00:00:00Z", "succeeded": 1,
		"conditions": [{"type": "SuccessCriteriaMet", "status": "True"}, {"type": "Complete", "status": "True"}]}}`
	const deployment = `{"status": {"observedGeneration": %d, "replicas": %d, "updatedReplicas": %[2]d, "readyReplicas": %[2]d, "availableReplicas": %[2]d,
		"conditions": [{"type": "Available", "status": "True"}, {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"}]}}`
	for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		deployments, jobs := c.typed.AppsV1().Deployments(namespace), c.typed.BatchV1().Jobs(namespace)
		if d, err := deployments.Get(ctx, "web", metav1.GetOptions{}); err == nil && d.Status.ObservedGeneration != d.Generation {
			_, _ = deployments.Patch(ctx, "web", types.MergePatchType, fmt.Appendf(nil, deployment, d.Generation, *d.Spec.Replicas), metav1.PatchOptions{}, "status")
		}
		if j, err := jobs.Get(ctx, "once", metav1.GetOptions{}); err == nil && j.Status.Succeeded == 0 {
			_, _ = jobs.Patch(ctx, "once", types.MergePatchType, []byte(job), metav1.PatchOptions{}, "status")
		}
	}
}

func (s driftScene) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// find takes "Kind.group/name".
func (s driftScene) find(ref string) (dynamic.ResourceInterface, string) {
	kind, name, _ := strings.Cut(strings.ReplaceAll(ref, "NAME", s.name), "/")
	kind, group, _ := strings.Cut(kind, ".")
	client, _, err := s.cluster.resource(record.Object{Group: group, Kind: kind, Namespace: s.name})
	s.ok(err)
	return client, name
}

func (s driftScene) get(ref string) *unstructured.Unstructured {
	client, name := s.find(ref)
	return must(client.Get(s.Context(), name, metav1.GetOptions{}))
}

func (s driftScene) patch(manager, ref, patch string, subresource ...string) {
	s.Helper()
	client, name := s.find(ref)
	kind := types.MergePatchType
	if patch[0] == '[' {
		kind = types.JSONPatchType
	}
	_, err := client.Patch(s.Context(), name, kind, []byte(patch), metav1.PatchOptions{FieldManager: manager}, subresource...)
	s.ok(err)
}

func (s driftScene) remove(ref string) {
	client, name := s.find(ref)
	s.ok(client.Delete(s.Context(), name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}))
	s.ok(wait.For(s.Context(), time.Minute, func(ctx context.Context) error {
		if _, err := client.Get(ctx, name, metav1.GetOptions{}); err == nil {
			return fmt.Errorf("%s is still there", ref)
		}
		return nil
	}))
}

func (s driftScene) put(manager, text string) {
	s.Helper()
	object := must(parse(text))[0]
	client, name := s.find(object.GroupVersionKind().GroupKind().String() + "/" + object.GetName())
	_, err := client.Apply(s.Context(), name, object, metav1.ApplyOptions{FieldManager: manager, Force: true})
	s.ok(err)
}

func (s driftScene) drifts(want string) {
	s.Helper()
	lines, err := s.cluster.Drift(s.Context(), s.addon)
	s.ok(err)
	if got := strings.Join(lists.Map(lines, Difference.String), "|"); got != strings.ReplaceAll(want, "NAME", s.name) {
		s.Errorf("got %q, want %q", got, want)
	}
}

func (s driftScene) repairs(want string) {
	s.Helper()
	s.drifts(want)
	s.ok(s.cluster.Repair(s.Context(), s.addon))
	s.drifts("")
}

func (s driftScene) holds(ref, part string, want bool) {
	s.Helper()
	if text := string(must(s.get(ref).MarshalJSON())); strings.Contains(text, part) != want {
		s.Errorf("holding %s is not %v of %s", part, want, text)
	}
}

func TestDriftOnARealAPIServer(t *testing.T) {
	_, c := realAPI(t)
	for _, name := range []string{"manifest", "chart"} {
		t.Run(name, func(t *testing.T) {
			s := newDriftScene(t, c, name)
			// Helm names its field manager after the program's file, which may since have been renamed.
			helmkube.ManagedFieldsManager = "installer-linux-amd64"
			s.ok(c.Apply(t.Context(), s.addon))
			helmkube.ManagedFieldsManager = ""
			s.drifts("")
			s.peoplesChangesAreUndone()
			s.controllersKeepTheirFields()
			s.lostObjectsComeBack()
			s.webhooksCauseNoDrift()
			s.unreadIsNotMissing()
			if s.addon.Record.Chart {
				s.releasesAreMadeAgain()
			}
		})
	}
}

const (
	web       = "Deployment.apps/web"
	validator = "ValidatingWebhookConfiguration.admissionregistration.k8s.io/NAME"
	gadget    = "Gadget.NAME.example.com/g"
)

func (s driftScene) peoplesChangesAreUndone() {
	const container, inContainer = "/spec/template/spec/containers/0", "deployment/web differs in spec.template.spec.containers[web]."
	set := func(path, value string) string {
		return fmt.Sprintf(`[{"op": "add", "path": %q, "value": %s}]`, path, value)
	}
	drop := func(path string) string { return fmt.Sprintf(`[{"op": "remove", "path": %q}]`, path) }
	for _, c := range []struct{ ref, patch, want string }{
		{"ConfigMap/x", `{"data": {"theirs": "a"}, "metadata": {"labels": {"c": "d"}}}`, ""},
		{"ConfigMap/x", `{"data": {"key": "b", "empty": null}}`, "configmap/x differs in data.empty, data.key"},
		{"ConfigMap/x", drop("/metadata/labels/a"), "configmap/x differs in metadata.labels.a"},
		{"Secret/s", `{"data": {"password": "Yg==", "both": null}}`, "secret/s differs in data.both, data.password"},
		{"Service/web", set("/spec/selector/more", `"a"`), "service/web differs in spec.selector"},
		{"Service/web", set("/spec/ports/2/port", "81"), "service/web differs in spec.ports[80]"},
		{"Service/web", drop("/spec/ports/1"), "service/web differs in spec.ports[53]"},
		{web, set("/spec/template/spec/hostNetwork", "true"), "deployment/web differs in spec.template.spec.hostNetwork"},
		{web, set("/spec/template/metadata/annotations", `{"kubectl.kubernetes.io/restartedAt": "now"}`), ""},
		{web, set("/spec/strategy", `{"type": "RollingUpdate"}`), "deployment/web differs in spec.strategy.type"},
		{web, set(container+"/image", `"web:2"`), inContainer + "image"},
		{web, set(container+"/args/-", `"c"`), inContainer + "args"},
		{web, drop(container + "/securityContext"), inContainer + "securityContext.allowPrivilegeEscalation"},
		{web, set(container+"/resources/requests/cpu", `"1"`), inContainer + "resources.requests.cpu"},
		{web, set(container+"/env", `[{"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}]`),
			inContainer + "env[A].value, spec.template.spec.containers[web].env[E], spec.template.spec.containers[web].env[POD]"},
		{web, set("/spec/template/spec/volumes", `[{"name": "tmp", "hostPath": {"path": "/tmp"}}]`), "deployment/web differs in spec.template.spec.volumes[tmp].emptyDir"},
		{"NetworkPolicy.networking.k8s.io/all", `{"spec": {"podSelector": {"matchLabels": {"a": "b"}}}}`, "networkpolicy/all differs in spec.podSelector"},
		{gadget, drop("/spec/inner/only"), "gadget/g differs in spec.inner.only"},
		{gadget, `{"spec": {"size": 2, "list": []}}`, "gadget/g differs in spec.list, spec.size"},
	} {
		s.patch("kubectl-edit", c.ref, c.patch)
		s.repairs(c.want)
	}
	s.holds("ConfigMap/x", `"theirs"`, true)
	s.holds(web, "restartedAt", true)
	s.holds(web, revertManager, false)

	s.put("kubectl", "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {plain: other}}")
	s.repairs("secret/s differs in data.plain")
	for _, replicas := range []string{"0", "3"} {
		s.patch("kubectl", web, `{"spec": {"replicas": `+replicas+`}}`, "scale")
		s.repairs("deployment/web differs in spec.replicas")
	}
	// A restore from a backup can lose managedFields, and leaves only values to go by.
	for _, ref := range []string{web, "Service/web", "Secret/s", "NetworkPolicy.networking.k8s.io/all", validator, gadget} {
		kept := must(json.Marshal(s.get(ref).GetManagedFields()))
		s.patch("kubectl-patch", ref, `{"metadata": {"managedFields": [{}]}}`)
		s.drifts("")
		s.patch("kubectl-patch", ref, `{"metadata": {"managedFields": `+string(kept)+`}}`)
	}
}

func (s driftScene) controllersKeepTheirFields() {
	const role = "ClusterRole.rbac.authorization.k8s.io/NAME"
	s.put("kubectl", `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web, ownerReferences: [
  {apiVersion: keda.sh/v1alpha1, kind: ScaledObject, name: web, uid: a}]}, spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}`)
	for _, replicas := range []string{"4", "0"} {
		s.patch("keda", web, `{"spec": {"replicas": `+replicas+`}}`, "scale")
		s.drifts("")
	}
	s.patch("kube-controller-manager", web, `{"spec": {"replicas": 5}}`, "scale")
	s.patch("cainjector", validator, `[{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": "YQ=="}]`)
	s.patch("clusterrole-aggregation-controller", role, `{"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]}`)
	s.remove("Job.batch/once")
	s.drifts("")
	s.patch("kubectl-set", web, `[{"op": "add", "path": "/spec/template/spec/containers/0/image", "value": "web:2"}]`)
	s.patch("kubectl-edit", validator, `[{"op": "add", "path": "/webhooks/0/timeoutSeconds", "value": 1}]`)
	s.patch("kubectl-edit", role, `{"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"a": "c"}}]}}`)
	lines := []string{"deployment/web differs in spec.template.spec.containers[web].image", "clusterrole/NAME differs in aggregationRule.clusterRoleSelectors"}
	if s.addon.Record.Chart {
		lines[0], lines[1] = lines[1], lines[0] // Helm sorts by kind.
	}
	s.repairs(strings.Join(lines, "|") + "|validatingwebhookconfiguration/NAME differs in webhooks[w.example.com].timeoutSeconds")
	s.holds(web, `"replicas":5,"rev`, true)
	s.holds(validator, `"caBundle":"YQ=="`, true)
	s.holds(role, `"pods"`, true)
	if jobs := must(s.cluster.typed.BatchV1().Jobs(s.name).List(s.Context(), metav1.ListOptions{})); len(jobs.Items) > 0 {
		s.Error("the expired Job ran again")
	}
}

func (s driftScene) lostObjectsComeBack() {
	password := asMap(s.get("Secret/s").Object["data"])["password"].(string)
	s.remove("Secret/s")
	s.repairs("secret/s is missing")
	s.holds("Secret/s", password, true)

	s.patch("kubectl-patch", "ConfigMap/x", `{"metadata": {"finalizers": ["example.com/hold"]}}`)
	s.ok(s.cluster.typed.CoreV1().ConfigMaps(s.name).Delete(s.Context(), "x", metav1.DeleteOptions{}))
	s.drifts("configmap/x is being deleted")
	s.patch("kubectl-patch", "ConfigMap/x", `{"metadata": {"finalizers": null}}`)
	s.repairs("configmap/x is missing")

	s.remove("CustomResourceDefinition.apiextensions.k8s.io/gadgets.NAME.example.com")
	time.Sleep(time.Second) // Discovery follows a moment later.
	if s.addon.Record.Chart {
		s.repairs("gadget/g is missing")
	} else {
		s.repairs("gadget/g is missing|customresourcedefinition/gadgets.NAME.example.com is missing")
	}
}

func (s driftScene) webhooksCauseNoDrift() {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		_ = json.NewDecoder(r.Body).Decode(&review)
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch), Patch: []byte(`[
			{"op": "add", "path": "/spec/template/spec/containers/0/image", "value": "mirror/web:1"},
			{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "injected"},
			{"op": "add", "path": "/spec/template/spec/containers/-", "value": {"name": "sidecar", "image": "a"}}]`)}
		_ = json.NewEncoder(w).Encode(review)
	}))
	defer server.Close()
	ca := must(json.Marshal(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	s.put("test", fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: m}, webhooks: [
  {name: m.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: %q, caBundle: %s},
   rules: [{apiGroups: [apps], apiVersions: [v1], operations: [CREATE], resources: [deployments]}]}]}`, server.URL, ca))
	defer s.remove("MutatingWebhookConfiguration.admissionregistration.k8s.io/m")
	time.Sleep(time.Second) // The API server learns of the webhook through a watch.
	s.remove(web)
	s.repairs("deployment/web is missing")
	s.holds(web, "mirror/web:1", true)

	s.patch("kubectl-edit", "ConfigMap/x", `{"data": {"key": "b"}}`)
	s.patch("test", "MutatingWebhookConfiguration.admissionregistration.k8s.io/m",
		`[{"op": "add", "path": "/webhooks/0/rules/0", "value": {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["deployments", "namespaces"]}}]`)
	server.Close()
	time.Sleep(time.Second)
	s.repairs("configmap/x differs in data.key")
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func (s driftScene) unreadIsNotMissing() {
	for _, failing := range []string{"/configmaps/x", "/apis/" + s.name + ".example.com/v1", "/secrets"} {
		config := rest.CopyConfig(s.cluster.config)
		config.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return roundTripper(func(r *http.Request) (*http.Response, error) {
				if r.Method != http.MethodGet {
					s.Errorf("Drift sent %s %s", r.Method, r.URL)
				} else if strings.Contains(r.URL.Path, failing) {
					return &http.Response{StatusCode: http.StatusServiceUnavailable, Body: http.NoBody}, nil
				}
				return next.RoundTrip(r)
			})
		})
		if lines, err := must(Connect(config)).Drift(s.Context(), s.addon); err == nil || !strings.HasPrefix(err.Error(), "cannot read ") {
			s.Errorf("without %s: got %q, %v", failing, lines, err)
		}
	}
}

func (s driftScene) releasesAreMadeAgain() {
	s.patch("kube-controller-manager", web, `{"spec": {"replicas": 5}}`, "scale")
	helm, last, err := s.cluster.helm(s.addon.Record)
	s.ok(err)
	last.SetStatus(releasecommon.StatusFailed, "")
	s.ok(helm.Releases.Update(last))
	s.repairs("release/chart is failed, not deployed")

	s.patch("kubectl-edit", "ConfigMap/x", `{"data": {"key": "b"}}`)
	s.ok(s.cluster.typed.CoreV1().Secrets(s.name).DeleteCollection(s.Context(), metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "owner=helm"}))
	s.repairs("release/chart is missing")
	s.holds(web, `"replicas":5,"rev`, true)

	s.ok(s.cluster.Uninstall(s.Context(), s.addon.Record))
	s.repairs("release/chart is missing")
}

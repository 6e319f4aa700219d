package kube

import (
	_ "embed"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	"sigs.k8s.io/yaml"
)

const stockDNS = `
spec:
  containers:
  - name: coredns
    image: coredns:RELEASE
    args: [-conf, Corefile-RELEASE]
    resources: {limits: {memory: 170Mi}, requests: {cpu: 100m}}
    livenessProbe: {httpGet: {port: 8080}}
    ports: [{name: dns, containerPort: 53, protocol: UDP}, {name: probe-RELEASE, containerPort: 808RELEASE, protocol: TCP}]
  tolerations: [{key: stock}]
  volumes: [{name: config, configMap: {name: coredns}}]
`

// editedDNS is CoreDNS's Deployment in an API that tracks who sets each field.
type editedDNS struct {
	*testing.T
	Edits
}

func newEditedDNS(t *testing.T) editedDNS {
	t.Helper()
	d := editedDNS{t, Edits{&Client{typed: fake.NewClientset()}, Workload{Namespace: "kube-system", Name: "coredns", Deployment: true}}}
	_, err := d.Client.typed.AppsV1().Deployments("kube-system").Create(t.Context(), d.stock("1"), metav1.CreateOptions{FieldManager: "kubeadm"})
	d.must(err)
	return d
}

func (d editedDNS) must(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

func (d editedDNS) stock(release string) *appsv1.Deployment {
	made := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "coredns"}}
	d.must(yaml.UnmarshalStrict([]byte(strings.ReplaceAll(stockDNS, "RELEASE", release)), &made.Spec.Template))
	return made
}

func (d editedDNS) replace(release string) {
	_, err := d.Client.typed.AppsV1().Deployments("kube-system").Update(d.Context(), d.stock(release), metav1.UpdateOptions{FieldManager: "kubeadm"})
	d.must(err)
}

func (d editedDNS) upgrade(release string) {
	d.must(d.Save(d.Context()))
	if first := d.template().Spec.Containers[0].Name; first != "coredns" {
		d.Errorf("kubeadm would take the version of %s for CoreDNS's", first)
	}
	d.replace(release)
	d.must(d.Restore(d.Context()))
}

func (d editedDNS) edit(manager, template string) {
	patch, err := yaml.YAMLToJSON([]byte("{spec: {template: " + template + "}}"))
	d.must(err)
	_, err = d.Client.typed.AppsV1().Deployments("kube-system").Patch(d.Context(), "coredns", types.StrategicMergePatchType, patch, metav1.PatchOptions{FieldManager: manager})
	d.must(err)
}

func (d editedDNS) template() corev1.PodTemplateSpec {
	live, err := d.read(d.Context())
	d.must(err)
	return *live.template
}

// expect compares it with a release's own, edited afterwards.
func (d editedDNS) expect(release string, edits ...string) {
	d.Helper()
	other := newEditedDNS(d.T)
	other.replace(release)
	for _, e := range edits {
		other.edit("kubectl-edit", e)
	}
	got, want := d.template(), other.template()
	for _, t := range []*corev1.PodTemplateSpec{&got, &want} {
		sortByName(t)
	}
	if !equality.Semantic.DeepEqual(got, want) {
		gotText, _ := yaml.Marshal(got)
		wantText, _ := yaml.Marshal(want)
		d.Errorf("got:\n%s\nwant:\n%s", gotText, wantText)
	}
	if left, err := d.waiting(d.Context()); err != nil || left != nil {
		d.Errorf("edits still wait: %v, %v", left, err)
	}
}

func sortByName(t *corev1.PodTemplateSpec) {
	slices.SortFunc(t.Spec.Containers, func(a, b corev1.Container) int { return strings.Compare(a.Name, b.Name) })
	slices.SortFunc(t.Spec.Volumes, func(a, b corev1.Volume) int { return strings.Compare(a.Name, b.Name) })
}

func TestEditsOutlastTwoUpgrades(t *testing.T) {
	for name, e := range map[string]string{
		"none":                    `{}`,
		"a limit":                 `{spec: {containers: [{name: coredns, resources: {limits: {memory: 1Gi}}}]}}`,
		"a limit taken out":       `{spec: {containers: [{name: coredns, resources: {limits: null}}]}}`,
		"a place":                 `{spec: {nodeSelector: {dns: here}, tolerations: [{key: stock}, {key: own}]}}`,
		"an annotation":           `{metadata: {annotations: {scrape: "true"}}}`,
		"variables in order":      `{spec: {containers: [{name: coredns, env: [{name: Z, value: "1"}, {name: A, value: $(Z)}]}]}}`,
		"a volume":                `{spec: {volumes: [{name: zones, emptyDir: {}}], containers: [{name: coredns, volumeMounts: [{name: zones, mountPath: /zones}]}]}}`,
		"another kind of volume":  `{spec: {volumes: [{name: config, configMap: null, secret: {secretName: dns}}]}}`,
		"another kind of probe":   `{spec: {containers: [{name: coredns, livenessProbe: {httpGet: null, tcpSocket: {port: 53}}}]}}`,
		"a port on the host":      `{spec: {containers: [{name: coredns, ports: [{containerPort: 53, hostPort: 53}]}]}}`,
		"another port":            `{spec: {containers: [{name: coredns, ports: [{containerPort: 53, $patch: delete}, {name: dns, containerPort: 5353, protocol: UDP}]}]}}`,
		"a sidecar and its image": `{spec: {containers: [{name: exporter, image: "exporter:7"}]}}`,
	} {
		t.Run(name, func(t *testing.T) {
			d := newEditedDNS(t)
			d.edit("kubectl-edit", e)
			for _, release := range []string{"2", "3"} {
				d.upgrade(release)
				d.expect(release, e)
			}
		})
	}
}

func TestTheImageAndTheInstallersOwnChangesAreNoEdits(t *testing.T) {
	d := newEditedDNS(t)
	d.edit("kubectl-set", `{spec: {containers: [{name: coredns, image: "coredns:pinned"}]}}`)
	d.edit(unnamedManager, `{metadata: {annotations: {installer/config: old}}}`)
	d.upgrade("2")
	d.expect("2")
}

func TestEditsOutlastARunThatEndsHalfway(t *testing.T) {
	const (
		before = `{spec: {nodeSelector: {dns: here}, priorityClassName: old, containers: [{name: coredns, resources: {limits: null}}]}}`
		since  = `{spec: {priorityClassName: new}}`
	)
	d := newEditedDNS(t)
	d.edit("kubectl-edit", before)
	d.must(d.Save(t.Context()))
	d.replace("2")
	d.edit("kubectl-patch", since)
	d.upgrade("2")
	d.expect("2", before, since)
}

func TestAnEditThatIsTakenBackAfterKubeadmHasFailedStaysGone(t *testing.T) {
	d := newEditedDNS(t)
	d.edit("kubectl-edit", `{spec: {nodeSelector: {dns: here}}}`)
	d.must(d.Save(t.Context()))
	d.edit("kubectl-edit", `{spec: {nodeSelector: null}}`)
	d.upgrade("2")
	d.expect("2")
}

//go:embed testdata/edits-1.json
var editsSample string

func TestStoredEditsArePutBackOrRefused(t *testing.T) {
	for text, refusal := range map[string]string{editsSample: "", `{"format": 2, "edits": {}}`: "use a newer installer", editsSample[:40]: "is damaged"} {
		d := newEditedDNS(t)
		config := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "installer-edits-coredns"}, Data: map[string]string{"edits.json": text}}
		_, err := d.Client.typed.CoreV1().ConfigMaps("kube-system").Create(t.Context(), config, metav1.CreateOptions{})
		d.must(err)
		if refusal == "" {
			d.upgrade("2")
			d.expect("2", `{spec: {nodeSelector: {dns: here}}}`)
		} else if err := d.Save(t.Context()); err == nil || !strings.Contains(err.Error(), refusal) {
			t.Errorf("%s: got %v, want %q", text, err, refusal)
		}
	}
}

package kube

import (
	"reflect"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestTheCopyTakesExactlyTheNodesThatTheOriginalLeaves(t *testing.T) {
	spec := func(selector, labels, operator, config, rest string) appsv1.DaemonSetSpec {
		var s appsv1.DaemonSetSpec
		if err := yaml.UnmarshalStrict([]byte(`{selector: {matchLabels: {`+selector+`}}, template: {metadata: {labels: {`+labels+`}}, spec: {
			affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
				{matchExpressions: [{key: theirs, operator: Exists}`+operator+`]}, {matchExpressions: [{key: other, operator: Exists}`+operator+`]}]}}},
			volumes: [{name: a, configMap: {name: `+config+`}}, {name: b, hostPath: {path: /run}}], containers: [{name: c}]`+rest+`}}}`), &s); err != nil {
			t.Fatal(err)
		}
		return s
	}
	const free, marked = ", securityContext: {seLinuxOptions: {type: spc_t}}", `app: f, installer/nftables-only: "true"`
	set := &appsv1.DaemonSet{Spec: spec("app: f", "app: f", "", "kube-flannel-cfg", "")}
	original := spec("app: f", "app: f", ", {key: installer/nftables-only, operator: DoesNotExist}", "kube-flannel-cfg", free)
	for range 2 {
		if set.Spec.Template.Spec = fit(set.Spec.Template.Spec, corev1.NodeSelectorOpDoesNotExist); !reflect.DeepEqual(set.Spec, original) {
			t.Fatalf("got the original %v", set.Spec)
		}
	}
	want := spec(marked, marked, ", {key: installer/nftables-only, operator: Exists}", "kube-flannel-cfg-nftables", free)
	if err := yaml.UnmarshalStrict([]byte(`{requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {
		matchLabels: {app: f}, matchExpressions: [{key: installer/nftables-only, operator: DoesNotExist}]}}]}`), &want.Template.Spec.Affinity.PodAntiAffinity); err != nil {
		t.Fatal(err)
	}
	if got := copyOf(set); !reflect.DeepEqual(got, want) {
		t.Errorf("got the copy %v", got)
	}
	if !reflect.DeepEqual(set.Spec, original) {
		t.Error("making the copy changed the original")
	}
}

func TestTheCopysSettingsDifferOnlyInWhatNFTablesNeeds(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{
		{"net-conf.json", `{"EnableNFTables":false,"Backend":{"Port":8473}}`, `{"Backend":{"Port":8473},"EnableNFTables":true}`},
		{"config.conf", "mode: ipvs\nnodePortAddresses: null\n", `{"mode":"nftables","nodePortAddresses":["0.0.0.0/0","::/0"]}`},
		{"config.conf", "mode: iptables\nnodePortAddresses: [primary]\niptables: {masqueradeAll: true}\n",
			`{"iptables":{"masqueradeAll":true},"mode":"nftables","nftables":{"masqueradeAll":true},"nodePortAddresses":["primary"]}`},
		{"config.conf", "mode: nftables\n", `{"mode":"nftables"}`},
		{"kubeconfig.conf", "mode: other\n", "mode: other\n"},
	} {
		if got, err := onNFTables(map[string]string{c.name: c.text}); err != nil || len(got) != 1 || got[c.name] != c.want {
			t.Errorf("%s: got %v, %v\nwant %s", c.text, got, err, c.want)
		}
	}
	if _, err := onNFTables(map[string]string{"config.conf": "[a"}); err == nil {
		t.Error("a damaged file was copied")
	}
}

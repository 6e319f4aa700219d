package addon

import (
	"encoding/json"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestOnlyAPersonsChangeToAStatedFieldIsDrift(t *testing.T) {
	const (
		ours     = "installer-addons"
		replicas = `{"f:spec": {"f:replicas": {}}}`
		password = `{"f:stringData": {"f:a": {}}}`
	)
	object := func(kind, body string, managers map[string]string) *unstructured.Unstructured {
		version := map[string]string{"Deployment": "apps/v1", "Gadget": "example.com/v1"}[kind]
		if version == "" {
			version = "v1"
		}
		o := must(parse("apiVersion: " + version + "\nkind: " + kind + "\nmetadata: {name: a}\n" + body))[0]
		var entries []any
		for manager, text := range managers {
			var fields map[string]any
			if err := json.Unmarshal([]byte(text), &fields); err != nil {
				t.Fatal(err)
			}
			entries = append(entries, map[string]any{"manager": manager, "operation": "Apply", "fieldsV1": fields})
		}
		asMap(o.Object["metadata"])["managedFields"] = entries
		return o
	}
	type managers = map[string]string
	for _, c := range []struct {
		name, kind, stated, live string
		managers                 managers
		want                     string
		// yielded is a field that a repair must leave out.
		yielded string
	}{
		{name: "a webhook's rewrite leaves the field ours", kind: "Deployment", stated: "spec: {replicas: 1}", live: "spec: {replicas: 2}", managers: managers{ours: replicas}},
		{name: "kubectl takes it", kind: "Deployment", stated: "spec: {replicas: 1}", live: "spec: {replicas: 2}", managers: managers{"kubectl-edit": replicas}, want: "spec.replicas"},
		{name: "so does a browser", kind: "Deployment", stated: "spec: {replicas: 1}", live: "spec: {replicas: 2}", managers: managers{"Mozilla": replicas}, want: "spec.replicas"},
		{name: "a change that was undone is none", kind: "Deployment", stated: "spec: {replicas: 1}", live: "spec: {replicas: 1}", managers: managers{"kubectl": replicas}},
		{name: "a controller keeps it", kind: "Deployment", stated: "spec: {replicas: 1}", live: "spec: {replicas: 2}", managers: managers{"scaler": replicas, "kubectl": replicas}, yielded: "replicas"},
		{name: "a false that the API leaves out is there", kind: "Pod", stated: "spec: {hostPID: false}", live: "spec: {}"},
		{name: "a false that the API keeps can be removed", kind: "Pod", stated: "spec: {enableServiceLinks: false}", live: "spec: {}", want: "spec.enableServiceLinks"},
		{name: "quantities go by amount", kind: "ResourceQuota", stated: "spec: {hard: {cpu: 0.5, memory: 1024Mi}}", live: "spec: {hard: {cpu: 500m, memory: 1Gi}}"},
		{name: "null, an empty list and status state nothing", kind: "Pod", stated: "spec: {os: null, volumes: []}\nstatus: {phase: a}", live: "spec: {os: {name: a}}"},
		{name: "nor do empty labels", kind: "Gadget", stated: "metadata: {name: a, labels: {}}", live: ""},
		{name: "an added container is not ours", kind: "Pod", stated: "spec: {containers: [{name: a}]}", live: "spec: {containers: [{name: b}, {name: a}]}"},
		{name: "a port without a protocol is TCP", kind: "Service", stated: "spec: {ports: [{port: 53}]}", live: "spec: {ports: [{port: 53, protocol: UDP}]}",
			managers: managers{"kubectl": `{"f:spec": {"f:ports": {"k:{\"port\":53,\"protocol\":\"UDP\"}": {}}}}`}, want: "spec.ports[53]"},
		{name: "a set may gain items", kind: "Gadget", stated: "set: [a]", live: "set: [b, a]", managers: managers{"other": `{"f:set": {"v:\"b\"": {}}}`}},
		{name: "a set may not lose ours", kind: "Gadget", stated: "set: [a]", live: "set: [b]", managers: managers{"other": `{"f:set": {"v:\"b\"": {}}}`}, want: "set"},
		{name: "a map that lost its only field is still held", kind: "Gadget", stated: "spec: {a: b}", live: "spec: {}", managers: managers{ours: `{"f:spec": {}}`}, want: "spec.a"},
		{name: "stringData is data", kind: "Secret", stated: "stringData: {a: a}", live: "data: {a: YQ==}"},
		{name: "a webhook may rewrite it", kind: "Secret", stated: "stringData: {a: a}", live: "data: {a: Yg==}", managers: managers{ours: password}},
		{name: "a person may not", kind: "Secret", stated: "stringData: {a: a}", live: "data: {a: Yg==}", managers: managers{ours: password, "kubectl": `{"f:data": {"f:a": {}}}`}, want: "data.a"},
	} {
		t.Run(c.name, func(t *testing.T) {
			live := object(c.kind, c.live, c.managers)
			got := compare(object(c.kind, c.stated, nil), live, ownersOf(live, false))
			if paths := strings.Join(got.paths, " "); paths != c.want {
				t.Errorf("got %q, want %q", paths, c.want)
			}
			if wanted := string(must(got.wanted.MarshalJSON())); c.yielded != "" && strings.Contains(wanted, c.yielded) {
				t.Errorf("a repair would apply %s", wanted)
			}
		})
	}
}

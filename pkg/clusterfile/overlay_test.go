package clusterfile

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

// withOverlay has the overlay's body start on line 11.
func withOverlay(kind, body string) string {
	version := "kubeadm.k8s.io/v1beta4"
	switch kind {
	case "Kubelet":
		version = "kubelet.config.k8s.io/v1beta1"
	case "KubeProxy":
		version = "kubeproxy.config.k8s.io/v1alpha1"
	}
	return minimal + "---\napiVersion: " + version + "\nkind: " + kind + "Configuration\n" + body + "\n"
}

// merged returns the result of a merge as JSON, without apiVersion and kind.
func merged(t *testing.T, c *Cluster, kind, base string) string {
	t.Helper()
	out, err := c.Merge([]byte("kind: " + kind + "Configuration\n" + base))
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	for line := range strings.Lines(string(out)) {
		if !strings.HasPrefix(line, "kind:") && !strings.HasPrefix(line, "apiVersion:") {
			lines = append(lines, line)
		}
	}
	return asJSON(t, strings.Join(lines, ""))
}

func asJSON(t *testing.T, text string) string {
	t.Helper()
	data, err := yaml.YAMLToJSONStrict([]byte(text))
	if err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return string(data)
}

func TestOverlaysAreMergedOverTheBase(t *testing.T) {
	for _, c := range []struct{ kind, base, over, want string }{
		{"Cluster", "apiServer: {extraArgs: [{name: a, value: '1'}, {name: b, value: '2'}], certSANs: [x]}",
			"apiServer: {extraArgs: [{name: a, value: no}, {name: a, value: 010}, {name: c}]}",
			"apiServer: {extraArgs: [{name: b, value: '2'}, {name: a, value: 'no'}, {name: a, value: '010'}, {name: c, value: ''}], certSANs: [x]}"},
		{"Cluster", "etcd: {local: {dataDir: /d, peerCertSANs: [a, b]}}", "etcd: {local: {peerCertSANs: 'b, c', extraArgs: {x: '1:30'}}}",
			"etcd: {local: {dataDir: /d, peerCertSANs: [a, b, c], extraArgs: [{name: x, value: '1:30'}]}}"},
		{"Kubelet", "rotateCertificates: true\nmaxPods: 110\nclusterDNS: [a]\nevictionHard: {a: '1'}",
			"rotateCertificates: false\nmaxPods: 0\nclusterDNS: [10.96.0.10]\nevictionHard: {pid.available: 2}",
			"rotateCertificates: false\nmaxPods: 0\nclusterDNS: [10.96.0.10]\nevictionHard: {a: '1', pid.available: '2'}"},
		{"KubeProxy", "ipvs: {excludeCIDRs: [a]}", "ipvs: {excludeCIDRs: [b], strictARP: yes}", "ipvs: {excludeCIDRs: [a, b], strictARP: true}"},
		{"Init", "nodeRegistration: {taints: [], name: '1e3', x: ['', null]}", "dryRun: false", "nodeRegistration: {taints: [], name: '1e3', x: ['', null]}"},
	} {
		if got, want := merged(t, mustParse(t, withOverlay(c.kind, c.over)), c.kind, c.base), asJSON(t, c.want); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestMergeNeedsOneDocumentWithAKind(t *testing.T) {
	for _, base := range []string{"", "a: b", "kind: A\n---\nkind: B", "kind: ["} {
		if _, err := mustParse(t, minimal).Merge([]byte(base)); err == nil {
			t.Errorf("%q was merged", base)
		}
	}
}

func TestTheOldControlPlaneTimeoutMovesToItsNewPlace(t *testing.T) {
	c := mustParse(t, withOverlay("Cluster", "apiServer: {timeoutForControlPlane: 9m}"))
	if got := merged(t, c, "Join", ""); got != `{"timeouts":{"controlPlaneComponentHealthCheck":"9m"}}` {
		t.Error(got)
	}
}

func TestOverlayFieldsThatTheSpecHasAreLifted(t *testing.T) {
	c := mustParse(t, withOverlay("Cluster", `clusterName: site
kubernetesVersion: 1.35.4
controlPlaneEndpoint: api.internal:6443
apiServer: {certSANs: [a.example.com]}
networking: {podSubnet: 10.1.0.0/16, dnsDomain: x.internal}
encryptionAlgorithm: RSA-2048
certificateValidityPeriod: 48h0m0s
etcd: {local: {dataDir: /data/etcd}}
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
mode: ipvs
clusterCIDR: 10.1.0.0/16
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: JoinConfiguration
nodeRegistration: {ignorePreflightErrors: [swap, NumCPU]}`))
	s := c.Spec
	got := fmt.Sprintln(s.API.Domain, s.API.ExtraSANs, s.Network, s.Certificates, s.DataDirs.Etcd, s.Preflight.Ignore, len(c.overlays))
	if want := "api.internal [a.example.com] {10.1.0.0/16 10.96.0.0/12 x.internal flannel false { 0}  ipvs} {RSA-2048 2d 10y { }} /data/etcd [Swap NumCPU] 0\n"; got != want {
		t.Errorf("got  %swant %s", got, want)
	}
}

func TestOverlayFieldsAreRefusedWithTheirLine(t *testing.T) {
	for _, c := range []struct{ kind, body, want string }{
		{"Kubelet", "maxPod: 1", `did you mean "maxPods"?`},
		{"Kubelet", "MaxPods: 1", `did you mean "maxPods"?`},
		{"Kubelet", "maxPods: many", "whole number"},
		{"Kubelet", "syncFrequency: 30", "duration with a unit"},
		{"Kubelet", "cgroupDriver: cgroupfs", "always use systemd"},
		{"Kubelet", "staticPodPath: /x", "cannot be set"},
		{"KubeProxy", "mode: userspace", "not one of"},
		{"Cluster", "kubernetesVersion: v1.36.0", "disagrees with v1.35.4 in spec.kubernetes on line 6"},
		{"Cluster", "controlPlaneEndpoint: lb:443", "publicAddress"},
		{"Cluster", "controlPlaneEndpoint: 192.0.2.200", "write spec.api.publicAddress: 192.0.2.200"},
		{"Cluster", "imageRepository: a.example.com", "spec.artifacts.mirrors"},
		{"Cluster", "etcd: {external: {endpoints: [a]}}", "set spec.etcd.external"},
		{"Cluster", "etcd: {local: {extraArgs: {initial-cluster-state: new}}}", "initial-cluster-state cannot be set"},
		{"Cluster", "apiServer: {extraArgs: {anonymous-auth: false}}", "anonymous"},
		{"Cluster", "apiServer: {extraArgs: {--v: 2}}", "without dashes"},
		{"Cluster", "apiServer: {extraVolumes: [{name: a, hostPath: /a}]}", "absolute mountPath"},
		{"Cluster", "dns: {disabled: true}", "CoreDNS"},
		{"Init", "nodeRegistration: {taints: [{key: a, effect: NoSchedule}]}", "taints on the host"},
		{"Init", "nodeRegistration: {ignorePreflightErrors: [all]}", "name each one"},
		{"Init", "skipPhases: [addon/kube-proxy]", "phases"},
		{"Join", "nodeRegistration: {kubeletExtraArgs: [{name: node-ip, value: a}]}", "nodeIP"},
		{"Join", "discovery: {tlsBootstrapToken: a}", "join credentials"},
	} {
		_, err := tryParse(withOverlay(c.kind, c.body))
		if faults, _ := errors.AsType[Faults](err); len(faults) != 1 || faults[0].Line != 11 || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: want %q on line 11, got %v", c.body, c.want, err)
		}
	}
}

func TestTheNodeMaskDecidesHowManyHostsFit(t *testing.T) {
	text := strings.Replace(withOverlay("Cluster", "controllerManager: {extraArgs: {node-cidr-mask-size: 26}}"), "---", "  nodes: [10.0.0.0/23]\n---", 1)
	if n := len(mustParse(t, text).Spec.Nodes); n != 512 {
		t.Errorf("got %d nodes", n)
	}
}

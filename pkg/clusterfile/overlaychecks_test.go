package clusterfile

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
)

// overlayFor is withOverlay for one release, with a worker, 198.51.100.8, called w. The body starts on line 12.
func overlayFor(version, kind, body string) string {
	text := strings.Replace(withOverlay(kind, body), "v1.35.4", version, 1)
	return strings.Replace(text, "---", "  nodes: [{address: 198.51.100.8, name: w}]\n---", 1)
}

// wantOnLine12 requires one fault, or none if want is empty.
func wantOnLine12(t *testing.T, text, want string) {
	t.Helper()
	_, err := tryParse(text)
	faults, _ := errors.AsType[Faults](err)
	if want == "" && err != nil || want != "" && (len(faults) != 1 || faults[0].Line != 12 || !strings.Contains(err.Error(), want)) {
		t.Errorf("want %q, got %v\nfor %s", want, err, text[strings.LastIndex(text, "kind:"):])
	}
}

func TestWhatAgreesWithTheClusterIsAcceptedAndChangesNothing(t *testing.T) {
	for _, c := range []struct{ kind, body string }{
		{"Init", "localAPIEndpoint: {advertiseAddress: 198.51.100.1, bindPort: 6443}"},
		{"Init", "localAPIEndpoint: {advertiseAddress: 0.0.0.0}"},
		{"Init", "nodeRegistration: {criSocket: 'unix:///run/containerd/containerd.sock', imagePullPolicy: IfNotPresent, taints: null}"},
		{"Init", "nodeRegistration: {taints: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]}"},
		{"Join", "nodeRegistration: {criSocket: /var/run/containerd/containerd.sock, name: w, taints: []}"},
		{"Join", "nodeRegistration: {kubeletExtraArgs: {node-ip: 198.51.100.8, root-dir: /var/lib/kubelet/}}"},
		{"Kubelet", "containerRuntimeEndpoint: unix:///var/run/containerd/containerd.sock"},
		{"Cluster", "controlPlaneEndpoint: 198.51.100.1:6443"},
		{"Cluster", "controlPlaneEndpoint: 198.51.100.1"},
		{"Cluster", "imageRepository: k8s.gcr.io\ndns: {type: CoreDNS}\nuseHyperKubeImage: false"},
		{"Cluster", "controllerManager: {extraArgs: {service-cluster-ip-range: 10.96.0.0/12}}"},
		{"Cluster", "etcd: {local: {extraArgs: {data-dir: /var/lib/etcd}}}"},
	} {
		for _, version := range []string{"v1beta4", "v1beta2"} {
			cluster, err := tryParse(strings.Replace(overlayFor("v1.35.4", c.kind, c.body), "v1beta4", version, 1))
			if err != nil || len(cluster.overlays)+len(cluster.Warnings) > 0 {
				t.Errorf("%s: got %+v, %v", c.body, cluster, err)
			}
		}
	}
}

func TestWhatDisagreesSaysWhatToWriteInstead(t *testing.T) {
	for _, c := range []struct{ kind, body, want string }{
		{"Init", "localAPIEndpoint: {advertiseAddress: 198.51.100.8}", "no such master"},
		{"Init", "localAPIEndpoint: {advertiseAddress: 1.2.3.4}", "write nodeIP: 1.2.3.4"},
		{"Init", "nodeRegistration: {name: node}", "write name: node"},
		{"Init", "nodeRegistration: {criSocket: /var/run/crio/crio.sock}", "uses containerd"},
		{"Init", "nodeRegistration: {taints: []}", "taints on the host"},
		{"Init", "skipPhases: [addon/kube-proxy]", "proxyMode: none"},
		{"Cluster", "controlPlaneEndpoint: 198.51.100.1:8443", "write spec.api.publicAddress: 198.51.100.1:8443"},
		{"Cluster", "controlPlaneEndpoint: 198.51.100.8", "write spec.api.publicAddress: 198.51.100.8"},
		{"Cluster", "apiServer: {extraArgs: {service-cluster-ip-range: 10.0.0.0/16}}", "write spec.network.serviceSubnet: 10.0.0.0/16"},
		{"Cluster", "dns: {type: kube-dns}", "only CoreDNS"},
	} {
		wantOnLine12(t, overlayFor("v1.35.4", c.kind, c.body), c.want)
	}
	balanced := strings.Replace(withOverlay("Cluster", "controlPlaneEndpoint: 192.0.2.9:8443"), "---", "  api: {publicAddress: '192.0.2.9:8443'}\n---", 1)
	wantOnLine12(t, balanced, "")
}

func TestAHostThatADocumentNamesIsNotEditedAway(t *testing.T) {
	_, err := RemoveHosts([]byte(overlayFor("v1.35.4", "Join", "nodeRegistration: {name: w}")), []string{"198.51.100.8"})
	if err == nil || !strings.Contains(err.Error(), "line 12") {
		t.Errorf("got %v", err)
	}
}

// The verdicts were compared with the real kubeadm, kubelet and kube-proxy of each release. kubelet reads eviction
// thresholds and reserves only once it has a cluster, so those faults come from its source.
func TestValuesAreJudgedAsKubernetesJudgesThem(t *testing.T) {
	data, err := os.ReadFile("testdata/verdicts.txt")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(data)) {
		c := strings.Split(strings.TrimSpace(line), " | ")
		wantOnLine12(t, overlayFor(c[0], c[1], strings.ReplaceAll(c[2], " ; ", "\n")), strings.TrimPrefix(c[3], "ok"))
	}
}

func TestWhatWouldBreakAStaticPodIsRefused(t *testing.T) {
	for _, c := range []struct{ body, want string }{
		{"apiServer: {extraArgs: {feature-gates: 'NodeSwop=true'}}", `did you mean "NodeSwap"?`},
		{"scheduler: {extraArgs: {feature-gates: 'NodeSwap'}}", "NAME=true"},
		{"scheduler: {extraArgs: {feature-gates: 'kube:NodeSwap=true, AllBeta=false,'}}", ""},
		{"apiServer: {extraVolumes: [{name: My_logs, hostPath: /a, mountPath: /a}]}", "small letters"},
		{"apiServer: {extraVolumes: [{name: a, hostPath: /a, mountPath: /a}, {name: b, hostPath: /b, mountPath: /a/}]}", "also mounted"},
	} {
		wantOnLine12(t, overlayFor("v1.35.4", "Cluster", c.body), c.want)
	}
}

func TestWhatKubelet138AddsAndRemovesFollowsTheFilesRelease(t *testing.T) {
	for _, c := range []struct{ body, before, from string }{
		{"serverCertificateKeyAlgorithm: RSA-3072", "until you have upgraded", ""},
		{"clientCertificateKeyAlgorithm: RSA-1024", "until you have upgraded", "RSA-2048"},
		{"serverCertificateKeyAlgorithm: ML-DSA-65", "until you have upgraded", "cannot check or approve"},
		{"systemReserved: {hugepages-2Mi: 512Mi}", "ephemeral-storage", ""},
		{"systemReserved: {hugepages-many: 512Mi}", "ephemeral-storage", "ephemeral-storage"},
		{"featureGates: {NodeSwap: true}", "", "no longer has"},
	} {
		wantOnLine12(t, overlayFor("v1.37.3", "Kubelet", c.body), c.before)
		wantOnLine12(t, overlayFor("v1.38.0", "Kubelet", c.body), c.from)
	}
}

func TestAPoolIsJudgedWithTheSharedDocument(t *testing.T) {
	for shared, want := range map[string]string{"imageGCHighThresholdPercent: 95": "", "maxPods: 9": "f:8: spec.pools[0].kubelet.imageGCLow"} {
		text := strings.Replace(withOverlay("Kubelet", shared), "---", "  pools: [{name: a, kubelet: {imageGCLowThresholdPercent: 90}}]\n---", 1)
		if _, err := tryParse(text); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", shared, err)
		}
	}
}

func TestAStoredFileOpensWithAValueThatKubeletRefuses(t *testing.T) {
	c, err := ParseStored(strings.NewReader(withOverlay("Kubelet", "maxPods: -1")), "f", "/")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := c.Marshal(); err != nil {
		t.Error(err)
	}
}

func TestEverySupportedMinorHasItsFeatureGates(t *testing.T) {
	for minor := OldestMinor; minor <= NewestMinor; minor++ {
		wantOnLine12(t, overlayFor(fmt.Sprintf("v1.%d.0", minor), "Kubelet", "featureGates: {Nonsense: true}"), "has no feature gate")
	}
}

func TestUnwiseValuesGetAWarningWithTheirLine(t *testing.T) {
	for _, c := range []struct{ version, kind, body, want string }{
		{"v1.35.4", "Kubelet", "clusterDNS: [10.200.0.10]", "f:12: clusterDNS[0]: 10.200.0.10 lies outside the Service subnet"},
		{"v1.35.4", "Kubelet", "clusterDNS: [10.96.0.3]", "CoreDNS is at 10.96.0.10"},
		{"v1.35.4", "Kubelet", "clusterDNS: [169.254.20.10, 10.96.0.10]", ""},
		{"v1.35.4", "Cluster", "apiServer: {extraArgs: {enable-admission-plugins: 'NodeRestriction,AlwaysPullImages'}}", "set spec.registry"},
		{"v1.35.99", "Kubelet", "featureGates: {DefaultPodSysctls: true}", "later minor"},
	} {
		got := strings.Join(mustParse(t, overlayFor(c.version, c.kind, c.body)).Warnings, "\n")
		if !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s: got %q", c.body, got)
		}
	}
}

func TestAVolumeReplacesAnyOtherAtItsPath(t *testing.T) {
	c := mustParse(t, withOverlay("Cluster", "apiServer: {extraVolumes: [{name: mine, hostPath: /logs, mountPath: /var/log/kubernetes/}, "+
		"{name: trust, hostPath: /trust, mountPath: /etc/ssl/certs}]}"))
	got := merged(t, c, "Cluster", "apiServer: {extraVolumes: [{name: audit-log, mountPath: /var/log/kubernetes}, {name: other, mountPath: /o}]}")
	want := "apiServer: {extraVolumes: [{name: other, mountPath: /o}, {name: mine, hostPath: /logs, mountPath: /var/log/kubernetes/}, " +
		"{name: ca-certs, hostPath: /trust, mountPath: /etc/ssl/certs}]}"
	if got != asJSON(t, want) {
		t.Error(got)
	}
}

func TestAnImportedFileKeepsTheZerosThatWereChosenAndLosesRepeats(t *testing.T) {
	c := mustParse(t, `apiVersion: apps.sealos.io/v1beta1
kind: Cluster
metadata: {name: site}
spec: {image: [labring/kubernetes:v1.35.4], hosts: [{ips: [198.51.100.1], roles: [master]}]}
---
kind: KubeletConfiguration
enforceNodeAllocatable: [pods, pods]
failSwapOn: false
registryPullQPS: 0
authentication: {anonymous: {enabled: false}, webhook: {cacheTTL: 0s}}
maxPods: 0
seccompDefault: false
healthzPort: null
rotateCertificates: false
---
kind: KubeProxyConfiguration
conntrack: {maxPerCore: 0, min: null, udpTimeout: 0s}
`)
	for kind, want := range map[string]string{
		"Kubelet":   "{enforceNodeAllocatable: [pods], failSwapOn: false, registryPullQPS: 0}",
		"KubeProxy": "conntrack: {maxPerCore: 0}",
	} {
		if got := merged(t, c, kind, ""); got != asJSON(t, want) {
			t.Errorf("%s: got %s", kind, got)
		}
	}
	wantAll(t, strings.Join(c.Warnings, "\n"), "f:14: rotateCertificates: ignored")
}

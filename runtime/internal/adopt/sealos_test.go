package adopt

import (
	"strings"
	"testing"

	"github.com/installer/installer/runtime/internal/pki"
)

const lvscarePod = manifests + "kube-sealos-lvscare.yaml"

func runLvscare(names, file, service string) change {
	return put(names, file, "{kind: Pod, metadata: {name: lvscare}, spec: {containers: [{name: a, command: [/usr/bin/lvscare], args: [care, --vs, '"+service+"', --rs, '192.0.2.11:6443']}]}}")
}

func TestAClusterLaidOutAsSealosDoesKeepsItsVIPAndHasItsLeftoversReported(t *testing.T) {
	s := newSite(t, "1.34.3", five)
	s.certify(pki.Master{APISANs: []string{"apiserver.cluster.local", "10.103.97.2"}})
	all(
		edit("masters", apiServer, "10.96.0.0/12", "10.96.0.0/22"), edit("masters", controllerManager, "10.96.0.0/12", "10.96.0.0/22"),
		edit("masters", apiServer, "https://127.0.0.1:2379", "https://192.0.2.11:2379,https://192.0.2.12:2379,https://192.0.2.13:2379"),
		edit("masters", etcd, "http://127.0.0.1:2381", "http://0.0.0.0:2381"), mount("masters", apiServer, "audit", "/etc/kubernetes", false),
		addFlags("masters", apiServer, "--audit-policy-file=/etc/kubernetes/audit-policy.yml"),
		put("masters", "/etc/kubernetes/audit-policy.yml", "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata}]\n"),
		endpoint("apiserver.cluster.local:6443"), hostsFile("masters", "192.0.2.11 apiserver.cluster.local"), hostsFile("w1 w2", "10.103.97.2 apiserver.cluster.local"),
		runLvscare("w1 w2", lvscarePod, "10.103.97.2:6443"), runLvscare("w1 w2", manifests+"a-registry.yaml", "10.103.97.2:5000"),
		proxy(`mode: ""`, "mode: ipvs"), proxy("excludeCIDRs: null", "excludeCIDRs: [10.103.97.2/32]"),
		kubeletFlags("all", "--runtime-request-timeout=15m --image-service-endpoint=unix:///var/run/image-cri-shim.sock"),
		kubeletFields("all", "podPidsLimit: -1\ncpuCFSQuotaPeriod: 100ms\niptablesDropBit: 15\nenforceNodeAllocatable: [pods]"),
		version2(cri+".registry.configs.'sealos.hub:5000'.auth]\nusername = 'admin'\npassword = 'hunter2'"),
		on("all", func(h *Host) {
			h.Kubeconfigs, h.Containerd.Images = []string{"/root/.kube/config"}, []string{"sealos.hub:5000/app:1", "sealos.hub:5000/app@sha256:00", "quay.io/other:1"}
		}),
	)(s)
	found := s.describe()
	mentions(t, string(found.Text), has("vip: 10.103.97.2", "!vipMode", "!publicAddress", "!extraSANs", "hunter2", "podPidsLimit: -1", "kubelet: imageServiceEndpoint", "kind: Policy"))
	mentions(t, strings.Join(append(found.Findings, found.Warnings...), "\n"), has(
		"lvscare at 10.103.97.2", "which stay: a-registry.yaml", "w2 (192.0.2.22) is a worker, and holds a kubeconfig", "!m1 (192.0.2.11) is a worker",
		"backs up: sealos.hub:5000/app:1 push", "!hunter2"))
	if worker, master := found.Hosts["192.0.2.21"].Replaces, found.Hosts["192.0.2.11"].Replaces; worker != lvscarePod || master != "" {
		t.Errorf("the VIP replaces %q on a worker, and %q on a master", worker, master)
	}
}

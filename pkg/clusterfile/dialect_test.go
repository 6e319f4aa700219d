package clusterfile

import (
	"fmt"
	"strings"
	"testing"
)

const sealerV1 = `apiVersion: sealer.aliyun.com/v1alpha1
kind: Cluster
metadata: {name: site}
spec:
  image: kubernetes:v1.35.4
  provider: BAREMETAL
  network: {podCIDR: 10.128.0.0/14}
  masters:
    ipList: [198.51.100.1]
`

func TestASealerFileIsRead(t *testing.T) {
	c := mustParse(t, sample(t, "sealer"))
	s := c.Spec
	password, _ := s.Nodes[0].SSH.Password.Reveal()
	got := fmt.Sprintln(s.Kubernetes, len(s.Masters), ids(s.Nodes), password, s.Network, s.API.VIP, s.API.ExtraSANs, s.Nodes[1].Labels, s.Nodes[1].Taints)
	want := "v1.35.4 3 198.51.100.8:2022 198.51.100.9:2022 007700 {10.128.0.0/14 10.96.0.0/22 cluster.local flannel false { 0}  iptables} " +
		"10.103.97.2 [a.example.com b.example.com] map[node-role.kubernetes.io/storage:] [disk:NoSchedule]\n"
	if got != want {
		t.Errorf("got  %swant %s", got, want)
	}
	wantAll(t, merged(t, c, "Cluster", ""), `{"name":"event-ttl","value":"3h"}`)
	warnings := strings.Join(c.Warnings, "\n")
	wantAll(t, warnings, "f:10: spec.env[2]: RegistryPassword is ignored", "f:21: spec.hosts[1].taints[1]", "f:24: kind: Plugin tune is not run")
	if strings.Contains(warnings, "hunter2") {
		t.Error(warnings)
	}
}

func TestSealersFirstShapeIsRead(t *testing.T) {
	s := mustParse(t, sealerV1).Spec
	if ids(s.Masters) != "198.51.100.1" || s.Network.PodSubnet.String() != "10.128.0.0/14" {
		t.Errorf("got %+v", s)
	}
}

func TestASealosFileIsRead(t *testing.T) {
	c := mustParse(t, sample(t, "sealos"))
	s := c.Spec
	got := fmt.Sprintln(s.Kubernetes, len(s.Masters), ids(s.Nodes), s.SSH.KeyFile, s.Network.PodSubnet, s.Network.CNI)
	if want := "v1.35.4 3 198.51.100.8 198.51.100.9:2022 ~/.ssh/id_rsa 10.128.0.0/14 none\n"; got != want {
		t.Errorf("got  %swant %s", got, want)
	}
	wantAll(t, strings.Join(c.Warnings, "\n"), "labring/cilium:v1.18.0", "labring/helm", "f:38: imageRepository: ignored", "audit-policy-file ignored")
	for kind, want := range map[string]string{
		"Cluster": "apiServer: {extraArgs: [{name: profiling, value: 'false'}], " +
			"extraVolumes: [{name: localtime, hostPath: /etc/localtime, mountPath: /etc/localtime, readOnly: true}]}",
		"Kubelet": "featureGates: {GracefulNodeShutdown: false}",
		"Init":    "",
	} {
		if got := merged(t, c, kind, ""); got != asJSON(t, want) {
			t.Errorf("%s: got %s", kind, got)
		}
	}
}

func TestWhatWouldMakeAnImportedClusterWrongIsAFault(t *testing.T) {
	for _, c := range []struct{ file, old, with, want string }{
		{"sealer", "encrypted: false", "encrypted: true", "f:14: spec.ssh.encrypted"},
		{"sealer", "v1-35-4-sealerio-2", "v1.19.8", "not supported"},
		{"sealer", "kubernetes:", "shop:", "f:6: spec.image: no image is called kubernetes"},
		{"sealer", "RegistryPassword=hunter2", "IPv6DualStack=true", "both families"},
		{"sealer", "RegistryPassword=hunter2", "PodCIDR=10.1.0.0/16", "disagrees"},
		{"sealer", "kind: Plugin", "kind: KubeadmConfig", "cannot be applied"},
		{"sealer", "[master]", "[mastr]", `did you mean "master"?`},
		{"sealer", "passwd:", "paswd:", `did you mean "passwd"?`},
		{"sealos", "pk:", "pkData:", "cannot be inline"},
		{"sealos", "labring/kubernetes", "labring/k3s", "not a kubeadm cluster"},
		{"sealos", "[node, arm64]", "[registry]", "no role"},
		{"sealos", "External: null", "External: {Endpoints: [a]}", "set spec.etcd.external"},
		{"sealos", "BindPort: 6443", "BindPort: 8443", "always 6443"},
	} {
		if _, err := tryParse(strings.Replace(sample(t, c.file), c.old, c.with, 1)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: want %q, got %v", c.with, c.want, err)
		}
	}
}

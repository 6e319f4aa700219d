package op_test

import (
	"maps"
	"strings"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/adopt"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/op"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// Files of the site's. The last is on w1 alone.
const (
	sitesNetwork = "/etc/cni/net.d/10-site.conflist"
	sitesKubelet = "/usr/bin/kubelet"
	lvscarePod   = render.Kubernetes + "manifests/kube-sealos-lvscare.yaml"
)

// asAdopted gives the command the file that adopt writes.
func asAdopted(c command) command {
	return edited(c, c.listed(), "spec:\n", "spec:\n  network: {cni: none, existing: true}\n")
}

// byPlainKubeadm replaces the world by one in which kubeadm, from packages, has set up these hosts.
func byPlainKubeadm(listed string) func(reporter, *world) {
	return func(_ reporter, w *world) {
		*w = *built(w.t, listed)
		w.Published, w.Policies = nil, snapshot.NetworkPolicies{}
		for name := range strings.FieldsSeq(listed) {
			m, node := w.host(name), w.Nodes[name]
			maps.DeleteFunc(m.Files, func(path, _ string) bool {
				kubeadms := strings.HasPrefix(path, render.Kubernetes) || strings.HasPrefix(path, "/var/lib/kubelet/")
				return !kubeadms || strings.Contains(path, "installer") || path == render.EncryptionPath || path == render.AuditPolicyPath
			})
			m.put(byKubeadm, render.KubeletConf, render.PackagedDropIn, render.ContainerdConfig, sitesKubelet, sitesNetwork)
			m.Stamps, m.Made, m.Units = map[string]string{}, map[string]string{}, map[string]string{"kubelet": "active", "containerd": "active"}
			m.Endpoint, m.PolicyRules, node.Managed = ip("m1"), false, nil
			if w.Nodes[name] = node; name[0] == 'm' {
				m.setEtcd(m.etcdTag(), "new", name+"="+render.PeerURL(m.IP))
			} else if name == "w1" {
				m.put("lvscare", lvscarePod)
			}
		}
	}
}

// adoption is the command, with what its survey finds in this world. kubelets has the versions of those that lag.
func (w *world) adoption(listed string, kubelets map[string]string) command {
	c := asAdopted(ask("adopt", listed, ""))
	found := &adopt.Cluster{
		File: c.file, Identity: record.Identity{ID: "adopted", Name: "prod", CA: must(pki.Fingerprint([]byte(w.CA)))},
		Hosts: map[string]adopt.Inheritance{}, Keys: []render.File{render.Plaintext()}, Plaintext: true,
		Versions: artifacts.Versions{artifacts.EtcdName: w.host("m1").etcdTag()},
	}
	for name := range strings.FieldsSeq(listed) {
		m := w.host(name)
		own := adopt.Inheritance{Name: name, IPs: clusterfile.Addresses{m.IP}, Kubelet: "v1.37.2"}
		own.Described = []byte(checksum.Of([]byte(m.Files[kubeletConfig])) + "  " + kubeletConfig + "\n")
		if version, lags := kubelets[name]; lags {
			own.Kubelet = version
		}
		if m.has(lvscarePod) {
			own.Replaces = lvscarePod
		}
		found.Hosts[id(name)] = own
	}
	c.own = func() op.Operation { return &op.Adopt{Found: found} }
	return c
}

func adopted(listed string) func(reporter, *world) {
	return then(byPlainKubeadm(listed), func(t reporter, w *world) { w.do(t, w.adoption(listed, nil)) })
}

// inherit places a master's keys, and then the installer's folder in one step.
func (c call) inherit() (all effects) {
	own := map[string]string{}
	for _, f := range c.files {
		if name, inside := strings.CutPrefix(f.Path, "/etc/.installer.adopting/"); inside {
			own["/etc/installer/"+name] = string(f.Data)
		} else {
			all = append(all, func() { c.m.put(string(f.Data), f.Path) })
		}
	}
	return append(all, func() {
		for path, content := range own {
			if name, isStamp := strings.CutPrefix(path, stampDir); isStamp {
				c.m.Stamps[name] = strings.TrimSpace(content)
			} else {
				c.m.put(content, path)
			}
		}
	})
}

package adopt

import (
	"bytes"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

const (
	apiServer         = manifests + "kube-apiserver.yaml"
	controllerManager = manifests + "kube-controller-manager.yaml"
	scheduler         = manifests + "kube-scheduler.yaml"
	etcd              = manifests + "etcd.yaml"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func sample(name string) []byte { return must(os.ReadFile("testdata/" + name)) }

// site is a cluster as kubeadm builds it. Masters m1 and up are at 192.0.2.11 and up, and workers w1 and up at 192.0.2.21 and up.
type site struct {
	t         *testing.T
	hosts     []*Host
	api       snapshot.Kubeadm
	base      clusterfile.Cluster
	authority *pki.Authority
}

var kubeadmsKeys = must(pki.New(pki.Policy{}))

func newSite(t *testing.T, version, names string) *site {
	s, dir := &site{t: t, authority: kubeadmsKeys}, "kubeadm-"+version+"/"
	s.api = snapshot.Kubeadm{UID: "4c1e", ClusterConfiguration: sample(dir + "cluster.yaml"), KubeProxy: sample(dir + "kube-proxy.yaml")}
	s.editProxy(`clusterCIDR: ""`, "clusterCIDR: 10.244.0.0/16")
	for name := range strings.FieldsSeq(names) {
		ip := netip.MustParseAddr("192.0.2." + map[byte]string{'m': "1", 'w': "2"}[name[0]] + name[1:])
		own := strings.NewReplacer("192.0.2.11", ip.String(), "=m1", "="+name)
		h := &Host{
			Spec: s.base.Complete(clusterfile.Host{Address: ip.String()}), Hostname: name, Addresses: []netip.Addr{ip},
			Node:  snapshot.Node{Name: name, IPs: []netip.Addr{ip}, Version: "v" + version},
			Files: map[string][]byte{render.CAPath: s.authority.CACert(), kubeletConfig: sample(dir + "kubelet.yaml")},
		}
		_, args, _ := strings.Cut(own.Replace(string(sample(dir+"kubeadm-flags.env"))), "=")
		h.Kubelet = strings.Fields("/usr/bin/kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf " +
			"--config=/var/lib/kubelet/config.yaml " + strings.ReplaceAll(args, `"`, ""))
		runContainerd(h, "2.3.8", dumped("2.3.8"))
		if name[0] == 'm' {
			for _, file := range render.ControlPlane() {
				h.Files[file] = []byte(own.Replace(string(sample(dir + strings.TrimPrefix(file, manifests)))))
			}
			h.Node.Marks.Taints = []clusterfile.Taint{{Key: "node-role.kubernetes.io/control-plane", Effect: "NoSchedule"}}
		}
		s.hosts = append(s.hosts, h)
	}
	s.certify(pki.Master{})
	return s
}

// dumped is the config.toml that Kubernetes' manual has people make.
func dumped(version string) string {
	return strings.Replace(string(sample("containerd-"+version+".toml")), "SystemdCgroup = false", "SystemdCgroup = true", 1)
}

func runContainerd(h *Host, version, config string) {
	h.Files[render.ContainerdConfig] = []byte(config)
	h.Containerd = Containerd{Args: []string{"/usr/bin/containerd"}, Version: version, Defaults: sample("containerd-" + version + ".toml"), Settings: []byte(config)}
}

// certify gives the masters their keys, and certificates with these further names.
func (s *site) certify(further pki.Master) {
	for _, h := range s.named("masters") {
		further.Name, further.Addresses, further.Endpoint = h.Hostname, h.Node.IPs, "localhost:6443"
		further.ServiceIPs = []netip.Addr{netip.MustParseAddr("10.96.0.1")}
		files := must(s.authority.Master(further))
		maps.Copy(files, s.authority.Shared())
		for name, data := range files {
			h.Files[render.Kubernetes+name] = data
		}
	}
}

// named takes host names, "masters" or "all".
func (s *site) named(names string) []*Host {
	return lists.Filter(s.hosts, func(h *Host) bool {
		return names == "all" || names == "masters" && h.Master() || slices.Contains(strings.Fields(names), h.Hostname)
	})
}

func (s *site) replaced(text []byte, old, replacement string) []byte {
	s.t.Helper()
	if !bytes.Contains(text, []byte(old)) {
		s.t.Fatalf("there is no %q to replace in:\n%s", old, text)
	}
	return bytes.ReplaceAll(text, []byte(old), []byte(replacement))
}

func (s *site) editProxy(old, replacement string) {
	s.api.KubeProxy = s.replaced(s.api.KubeProxy, old, replacement)
}

// change is what a site has done to kubeadm's cluster.
type change func(*site)

func all(changes ...change) change {
	return func(s *site) {
		for _, do := range changes {
			do(s)
		}
	}
}

func on(names string, do func(*Host)) change {
	return func(s *site) {
		for _, h := range s.named(names) {
			do(h)
		}
	}
}

func edit(names, file, old, replacement string) change {
	return func(s *site) {
		on(names, func(h *Host) { h.Files[file] = s.replaced(h.Files[file], old, replacement) })(s)
	}
}

func put(names, file, text string) change {
	return on(names, func(h *Host) { h.Files[file] = []byte(text) })
}

func remove(names string, files ...string) change {
	return on(names, func(h *Host) {
		for _, file := range files {
			delete(h.Files, file)
		}
	})
}

func addFlags(names, file string, flags ...string) change {
	return edit(names, file, "    image: ", "    - "+strings.Join(flags, "\n    - ")+"\n    image: ")
}

func mount(names, file, name, dir string, readOnly bool) change {
	return all(
		edit(names, file, "    volumeMounts:\n", fmt.Sprintf("    volumeMounts:\n    - {name: %s, mountPath: %s, readOnly: %t}\n", name, dir, readOnly)),
		edit(names, file, "  volumes:\n", fmt.Sprintf("  volumes:\n  - {name: %s, hostPath: {path: %s, type: Directory}}\n", name, dir)))
}

func kubeletFlags(names, flags string) change {
	return on(names, func(h *Host) { h.Kubelet = append(h.Kubelet, strings.Fields(flags)...) })
}

func kubeletFields(names, fields string) change {
	return edit(names, kubeletConfig, "kind: KubeletConfiguration\n", "kind: KubeletConfiguration\n"+fields+"\n")
}

func containerd(names, version, config string) change {
	return on(names, func(h *Host) { runContainerd(h, version, config) })
}

func dropIn(names, file, text string) change {
	return all(put(names, file, text), on(names, func(h *Host) { h.DropIns = append(h.DropIns, file) }))
}

func stored(old, replacement string) change {
	return func(s *site) { s.api.ClusterConfiguration = s.replaced(s.api.ClusterConfiguration, old, replacement) }
}

func proxy(old, replacement string) change { return func(s *site) { s.editProxy(old, replacement) } }

func endpoint(address string) change {
	return stored("\nkind: ", "\ncontrolPlaneEndpoint: '"+address+"'\nkind: ")
}

// withFile names a Clusterfile with -f.
func withFile(spec string) change {
	return func(s *site) {
		text := "apiVersion: installer/v1\nkind: Cluster\nmetadata: {name: prod}\nspec:\n  kubernetes: v1.37.2\n  masters: [192.0.2.11]\n  " + spec + "\n"
		s.base = *must(clusterfile.Parse(strings.NewReader(text), "Clusterfile", "/site"))
		on("all", func(h *Host) { h.Spec = s.base.Complete(clusterfile.Host{Address: h.Spec.Address}) })(s)
	}
}

// describe must succeed, with a file from which the installer can make the hosts' files.
func (s *site) describe() *Cluster {
	s.t.Helper()
	found, reasons := Describe(s.hosts, s.api, &s.base, "/site")
	if len(reasons) > 0 {
		s.t.Fatalf("it was refused: %v", reasons)
	}
	if _, err := render.New(found.File); err != nil {
		s.t.Fatalf("%v\n%s", err, found.Text)
	}
	return found
}

// outcome is a site, and what adopt must make of it. Each text may start with "!" for what must be absent.
type outcome struct {
	name   string
	change change
	// file is looked for with all white space as single spaces, and said among the findings and warnings.
	file, said []string
}

func has(texts ...string) []string { return texts }

func mentions(t *testing.T, text string, wanted []string) {
	t.Helper()
	flat := strings.Join(strings.Fields(text), " ")
	for _, want := range wanted {
		if part, absent := strings.CutPrefix(want, "!"); strings.Contains(flat, part) == absent {
			t.Errorf("want %q, got:\n%s", want, text)
		}
	}
}

func checkOutcomes(t *testing.T, names string, outcomes []outcome) {
	for _, o := range outcomes {
		t.Run(o.name, func(t *testing.T) {
			s := newSite(t, "1.34.3", names)
			o.change(s)
			found := s.describe()
			mentions(t, string(found.Text), o.file)
			mentions(t, strings.Join(slices.Concat(found.Findings, found.Warnings), "\n"), o.said)
		})
	}
}

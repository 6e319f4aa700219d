package adopt

import (
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	kubelet "k8s.io/kubelet/config/v1beta1"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
)

const (
	kubeletConfig = "/var/lib/kubelet/config.yaml"
	// ownArgs is read by the installer's unit too, so the flags in it stay the host's own.
	ownArgs = "/etc/default/kubelet"
)

// stockKubelet is what kubeadm, or the installer after it, writes unasked.
const stockKubelet = `
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: false}, webhook: {enabled: true}, x509: {clientCAFile: /etc/kubernetes/pki/ca.crt}}
authorization: {mode: Webhook}
healthzBindAddress: 127.0.0.1
healthzPort: 10248
rotateCertificates: true
staticPodPath: /etc/kubernetes/manifests
`

// kubeletOf is one host's, without what the installer sets by itself.
type kubeletOf struct {
	config settings
	flags  flags
	root   string
}

// checkRuntime refuses a kubelet that runs its pods in anything but containerd.
func (h *Host) checkRuntime() error {
	config, _ := readYAML(h.Files[kubeletConfig]) // readKubelet reports that failure.
	instance, _ := readYAML(h.Files["/var/lib/kubelet/instance-config.yaml"])
	const field, usual = "containerRuntimeEndpoint", "/run/containerd/containerd.sock"
	socket := cmp.Or(parseFlags(h.Kubelet).last("container-runtime-endpoint"), config.take(field), instance.take(field), usual)
	switch {
	case h.Kubelet == nil:
		return refusal.Health.On(h.Label(), "its kubelet.service does not run").Fix("start it; only a healthy cluster that kubeadm built can be adopted")
	case strings.TrimPrefix(strings.TrimPrefix(socket, "unix://"), "/var") != usual:
		return refusal.Settings.On(h.Label(), "its container runtime is at %s, and the installer runs only containerd at %s", socket, usual).
			Fix("drain the node and move it to containerd, as Kubernetes' manual describes")
	case h.Containerd.Args == nil:
		return refusal.Health.On(h.Label(), "its containerd.service does not run").Fix("start it")
	}
	return nil
}

func readKubelet(d *draft, h *Host) kubeletOf {
	lose := func(what, remedy string) {
		d.refuse(refusal.Settings.On(h.Label(), "its kubelet has %s, which would be lost", what).Fix("%s", remedy))
	}
	config, err := readYAML(h.Files[kubeletConfig])
	if err != nil {
		d.refuse(refusal.Settings.On(h.Label(), "cannot read its %s: %v", kubeletConfig, err))
	}
	text, _ := json.Marshal(kubelet.KubeletConfiguration{})
	unset, _ := readYAML(text)
	stock, _ := readYAML([]byte(stockKubelet))
	k := kubeletOf{config: config.without(unset).without(stock), flags: parseFlags(h.Kubelet)}
	k.root = path.Clean(cmp.Or(k.flags.take("root-dir"), "/var/lib/kubelet"))
	for _, name := range []string{"config", "kubeconfig", "cert-dir"} {
		usual := map[string]string{"config": kubeletConfig, "kubeconfig": render.KubeletConf, "cert-dir": "/var/lib/kubelet/pki"}[name]
		if value := k.flags.take(name); value != "" && value != usual {
			lose("--"+name+"="+value, "make it "+usual)
		}
	}
	if dir := k.flags.take("config-dir"); dir != "" {
		lose("--config-dir="+dir, "move its settings into "+kubeletConfig)
	}
	// From 2.0 on, containerd tells kubelet which driver to use.
	if driver := cmp.Or(k.flags.last("cgroup-driver"), config.take("cgroupDriver")); driver == "cgroupfs" && artifacts.Older(h.Containerd.Version, "2.0.0") {
		d.refuse(otherCgroups(h, "kubelet"))
	}
	k.dropWhatIsImplied(d)
	own, running := ownFlags(h.Files[ownArgs]), parseFlags(h.Kubelet)
	if unused := lists.Filter(own, func(name string) bool { return running[name] == nil }); len(unused) > 0 {
		d.refuse(refusal.Settings.On(h.Label(), "%s has --%s, which its kubelet runs without, and the installer's would take", ownArgs, strings.Join(unused, " --")).
			Fix("take that out, or restart kubelet with it"))
	}
	for _, name := range own {
		d.stays(ownArgs)
		delete(k.flags, name)
	}
	// As fields, these may differ from host to host.
	for name, field := range map[string]string{"provider-id": "providerID", "image-service-endpoint": "imageServiceEndpoint"} {
		if value := k.flags.take(name); value != "" {
			k.config[field] = value
		}
	}
	return k
}

func (k kubeletOf) dropWhatIsImplied(d *draft) {
	// The last two count only as a node registers.
	for name := range strings.FieldsSeq(`bootstrap-kubeconfig container-runtime-endpoint pod-infra-container-image cgroup-driver
		node-ip hostname-override node-labels register-with-taints`) {
		delete(k.flags, name)
	}
	for _, field := range []string{"containerRuntimeEndpoint", "cgroupDriver"} {
		delete(k.config, field)
	}
	dns := d.spec.Network.ServiceSubnet[0].Addr()
	for range 10 {
		dns = dns.Next()
	}
	for _, implied := range []settings{
		{"clusterDNS": []element{dns.String()}, "clusterDomain": d.spec.Network.DNSDomain, "resolvConf": "/etc/resolv.conf"},
		{"resolvConf": "/run/systemd/resolve/resolv.conf"},
	} {
		rest := k.config.without(implied)
		maps.DeleteFunc(k.config, func(path string, _ element) bool { return rest[path] == nil })
	}
}

var (
	extraArgs = regexp.MustCompile(`(?m)^[ \t]*KUBELET_EXTRA_ARGS=(?:"(?:[^"\\]|\\[\s\S])*"|'[^']*')?(?:.*\\\n)*.*`)
	flagName  = regexp.MustCompile(`(?:ARGS=|[\s"'])--?([A-Za-z][\w-]*)`)
)

// ownFlags names the flags in a file of kubelet's environment. Packages ship an empty assignment, and the last one counts.
func ownFlags(file []byte) (names []string) {
	assignments := extraArgs.FindAll(file, -1)
	if assignments == nil {
		return nil
	}
	for _, found := range flagName.FindAllSubmatch(assignments[len(assignments)-1], -1) {
		names = append(names, strings.ReplaceAll(string(found[1]), "_", "-"))
	}
	return names
}

// describeKubelets gives each host's config, for the pools. Flags are the same for a role.
func describeKubelets(d *draft) []settings {
	all := lists.Map(d.hosts, func(h *Host) kubeletOf { return readKubelet(d, h) })
	d.spec.DataDirs.Kubelet = d.same("kubelet's --root-dir", lists.Map(all, func(k kubeletOf) string { return k.root }))
	for _, kind := range []string{"InitConfiguration", "JoinConfiguration"} {
		ofRole := func(h *Host) bool { return h.Master() == (kind == "InitConfiguration") }
		// With no worker to go by, later ones get the masters' flags.
		first := max(slices.IndexFunc(d.hosts, ofRole), 0)
		for i, h := range d.hosts {
			if differs := all[i].flags.unlike(all[first].flags); ofRole(h) && len(differs) > 0 {
				d.refuse(refusal.Settings.On(h.Label(), "its kubelet differs from that of %s in %s, and one of them would be lost", d.hosts[first].Name(), lists.Join(differs)).
					Fix("move a host's own flags to KUBELET_EXTRA_ARGS in %s, or its settings to %s", ownArgs, kubeletConfig))
			}
		}
		warnOfOwnAddress(d, d.hosts[first], render.KubeletProgram, all[first].flags)
		registration := table{"nodeRegistration": table{"kubeletExtraArgs": all[first].flags.arguments()}}
		d.documents = append(d.documents, document(kubeadmVersion, kind, registration)...)
	}
	return lists.Map(all, func(k kubeletOf) settings { return k.config })
}

var replacesCommand = regexp.MustCompile(`(?m)^\s*ExecStart\s*=`)

// checkDropIns refuses those that would start the site's programs in place of the installer's. kubeadm's own is hidden.
func checkDropIns(d *draft) {
	for _, h := range d.hosts {
		for _, file := range h.DropIns {
			switch unit := path.Base(path.Dir(file)); {
			case unit == "service.d", unit == "containerd.service.d" && d.spec.Containerd.Existing, path.Base(file) == path.Base(render.KubeadmMask):
			case replacesCommand.Match(h.Files[file]):
				d.refuse(refusal.Settings.On(h.Label(), "%s has an ExecStart, which would win over the installer's unit", file).
					Fix("take that out; kubelet's flags can go into KUBELET_EXTRA_ARGS in %s", ownArgs))
			default:
				d.stays(file)
			}
		}
	}
}

package overlay

import (
	"path"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

// rule takes a field, or the named entries of a list, out of an overlay.
type rule struct {
	path  string
	names string // patterns for the entries' names, with spaces between
	lift  string // the field of the Cluster document that gets the value

	advice string // why the field is refused, and what to do instead
	same   string // a value that asks for what the installer does anyway
	// stock marks what sealer and sealos write or overrule by themselves. In their files it is only
	// worth a warning. With onlyStock, native files may set it.
	stock, onlyStock bool
}

const (
	useMirror  = "images keep their official names and tags; to fetch them from elsewhere, set spec.artifacts.mirrors"
	useNodeIP  = "the installer sets each host's address; set nodeIP on the host instead"
	useName    = "the installer names each node; set name on the host instead"
	fixedPort  = "the API's port is always 6443; remove it"
	ownRuntime = "the installer uses containerd at its usual socket; remove it, and see spec.containerd"
	ownJoin    = "the installer makes short-lived join credentials itself; remove it"
	ownPKI     = "certificates are always in /etc/kubernetes/pki; remove it"
	ownEtcd    = "the installer runs etcd on the masters and manages its members and addresses; remove it"
	ownAudit   = "the installer sets up its own audit policy and log; remove it"
)

const useExternal = "remove it; for an etcd outside the cluster, set spec.etcd.external, whose files are on this machine"

func rules(kind string) []rule {
	switch kind {
	case Cluster:
		return clusterRules()
	case Kubelet:
		return []rule{
			{path: "clusterDomain", lift: "spec.network.dnsDomain"},
			{path: "staticPodPath", same: "/etc/kubernetes/manifests", advice: "static pods are always in /etc/kubernetes/manifests; remove it"},
			{path: "containerRuntimeEndpoint", advice: ownRuntime, stock: true},
			{path: "cgroupDriver", same: "systemd", advice: "the kubelet and containerd always use systemd; remove it", stock: true},
		}
	case Proxy:
		return []rule{
			{path: "mode", lift: "spec.network.proxyMode"},
			{path: "clusterCIDR", lift: "spec.network.podSubnet"},
			{path: "hostnameOverride", advice: useName},
		}
	}
	const flags = "nodeRegistration.kubeletExtraArgs"
	return []rule{
		{path: "nodeRegistration.ignorePreflightErrors", lift: "spec.preflight.ignore"},
		{path: "nodeRegistration.name", advice: useName},
		{path: "nodeRegistration.criSocket", advice: ownRuntime, stock: true},
		{path: "nodeRegistration.taints", advice: "set taints on the host instead; with no nodes, masters take pods"},
		{path: "nodeRegistration.imagePullPolicy", advice: "the installer brings the images to each host; remove it", stock: true},
		{path: flags, names: "node-ip", advice: useNodeIP, stock: true},
		{path: flags, names: "hostname-override", advice: useName},
		{path: flags, names: "root-dir", advice: "set spec.dataDirs.kubelet instead"},
		{path: flags, names: "container-runtime-endpoint", advice: ownRuntime, stock: true},
		{path: flags, names: "cgroup-driver", same: "systemd", advice: "the kubelet and containerd always use systemd; remove it", stock: true},
		{path: "localAPIEndpoint.advertiseAddress", advice: useNodeIP, stock: true},
		{path: "localAPIEndpoint.bindPort", same: "6443", advice: fixedPort},
		{path: "controlPlane", advice: "the installer decides this from spec.masters; remove it", stock: true},
		{path: "discovery", advice: ownJoin, stock: true},
		{path: "bootstrapTokens", advice: ownJoin, stock: true},
		{path: "certificateKey", advice: ownJoin, stock: true},
		{path: "caCertPath", same: "/etc/kubernetes/pki/ca.crt", advice: ownPKI},
		{path: "skipPhases", advice: "the installer chooses kubeadm's phases; remove it (spec.network.cni: none leaves out the pod network)"},
		{path: "patches", advice: "patch folders are not sent to hosts; use extraArgs, extraEnvs, extraVolumes or a KubeletConfiguration"},
		{path: "dryRun", same: "false", advice: "pass --dry-run instead"},
	}
}

func clusterRules() []rule {
	const api, etcd, manager = "apiServer.extraArgs", "etcd.local.extraArgs", "controllerManager.extraArgs"
	return []rule{
		{path: "clusterName", lift: "metadata.name"},
		{path: "kubernetesVersion", lift: "spec.kubernetes"},
		{path: "controlPlaneEndpoint", lift: "spec.api.domain"},
		{path: "apiServer.certSANs", lift: "spec.api.extraSANs"},
		{path: "networking.podSubnet", lift: "spec.network.podSubnet"},
		{path: "networking.serviceSubnet", lift: "spec.network.serviceSubnet"},
		{path: "networking.dnsDomain", lift: "spec.network.dnsDomain"},
		{path: "encryptionAlgorithm", lift: "spec.certificates.keyType"},
		{path: "certificateValidityPeriod", lift: "spec.certificates.lifetime"},
		{path: "caCertificateValidityPeriod", lift: "spec.certificates.caLifetime"},
		{path: "etcd.local.dataDir", lift: "spec.dataDirs.etcd"},
		{path: "certificatesDir", same: "/etc/kubernetes/pki", advice: ownPKI},
		{path: "imageRepository", same: "registry.k8s.io", advice: useMirror, stock: true},
		{path: "dns.imageRepository", advice: useMirror, stock: true},
		{path: "dns.imageTag", advice: useMirror, stock: true},
		{path: "etcd.local.imageRepository", advice: useMirror, stock: true},
		{path: "etcd.local.imageTag", advice: "set spec.versions.etcd instead", stock: true},
		{path: "dns.disabled", same: "false", advice: "CoreDNS is always installed, and a cluster is not healthy without it; remove it"},
		{path: "proxy.disabled", same: "false", advice: "remove it, and set spec.network.proxyMode: none to go without kube-proxy"},
		{path: "etcd.external", advice: useExternal},
		{path: etcd, names: "name initial-cluster* listen-client-urls listen-peer-urls *advertise-*-urls force-new-cluster", advice: ownEtcd},
		{path: etcd, names: "data-dir", advice: "set spec.dataDirs.etcd instead"},
		{path: api, names: "advertise-address", advice: useNodeIP, stock: true},
		{path: api, names: "secure-port", same: "6443", advice: fixedPort},
		{path: api, names: "etcd-servers", advice: useExternal, stock: true},
		{path: api, names: "anonymous-auth", same: "true", advice: "health probes and joining hosts need anonymous requests; remove it"},
		{path: api, names: "service-cluster-ip-range", advice: "set spec.network.serviceSubnet instead"},
		{path: manager, names: "service-cluster-ip-range", advice: "set spec.network.serviceSubnet instead"},
		{path: manager, names: "cluster-cidr", advice: "set spec.network.podSubnet instead"},
		// These name a policy file that only those tools' images bring; without it the API server would not start.
		{path: api, names: "audit-policy-file audit-log-path", advice: ownAudit, stock: true, onlyStock: true},
		{path: "apiServer.extraVolumes", names: "audit audit-log", advice: ownAudit, stock: true, onlyStock: true},
	}
}

func (c *checker) apply(r rule, doc *tree.Node) {
	if r.onlyStock && !c.imported {
		return
	}
	keys := strings.Split(r.path, ".")
	if r.names == "" {
		switch n := doc.Take(keys...); {
		case n.Absent():
		case r.lift != "":
			c.Lifts = append(c.Lifts, Lift{r.lift, n})
		// An empty list of taints asks kubeadm to leave masters untainted.
		case n.Scalar() || len(n.Kids) > 0 || n.Key == "taints":
			c.refuse(r, n, n.Value(), "")
		}
		return
	}
	list := doc.Get(keys...)
	if list == nil {
		return
	}
	list.Kids = slices.DeleteFunc(list.Kids, func(item *tree.Node) bool {
		name := item.Get("name").Value()
		for pattern := range strings.FieldsSeq(r.names) {
			if ok, _ := path.Match(pattern, strings.ReplaceAll(name, "_", "-")); ok {
				c.refuse(r, item, item.Get("value").Value(), tree.Clip(name)+" ")
				return true
			}
		}
		return false
	})
}

func (c *checker) refuse(r rule, n *tree.Node, value, subject string) {
	switch {
	case r.same != "" && value == r.same:
	case r.stock && c.imported:
		c.Warn(n, "%signored: %s", subject, r.advice)
	default:
		c.Fault(n, "%scannot be set: %s", subject, r.advice)
	}
}

package overlay

import (
	"net/netip"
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
	// lifts, if set, chooses the values that are lifted. The others are judged like any refused field's.
	lifts func(value string) bool

	advice string    // why the field is refused, and what to do instead; VALUE stands for what it holds
	agrees agreement // the values that ask for what the cluster gets anyway
	// stock marks what sealer and sealos write or overrule by themselves. In their files it is only
	// worth a warning. With onlyStock, native files may set it.
	stock, onlyStock bool
}

const (
	useMirror   = "images keep their official names and tags; to fetch them from elsewhere, set spec.artifacts.mirrors"
	useNodeIP   = "the file lists no such host; remove it, and if a host is to use that address, write nodeIP: VALUE on the host"
	useName     = "each node has its own name; remove it, and write name: VALUE on the host that is meant"
	useMasterIP = "the file lists no such master; remove it, and if a master is to use that address, write nodeIP: VALUE on the host"
	usePublic   = "nodes reach the API through their own VIP; remove it, and for a load balancer write spec.api.publicAddress: VALUE"
	fixedPort   = "the API's port is always 6443; remove it"
	ownRuntime  = "the installer uses containerd at its usual socket; remove it, and see spec.containerd"
	ownJoin     = "the installer makes short-lived join credentials itself; remove it"
	ownPKI      = "certificates are always in /etc/kubernetes/pki; remove it"
	ownEtcd     = "the installer runs etcd on the masters and manages its members and addresses; remove it"
	ownAudit    = "the installer sets up its own audit policy and log; remove it"
)

const useExternal = "remove it; for an etcd outside the cluster, set spec.etcd.external, whose files are on this machine"

func rules(kind string) []rule {
	switch kind {
	case Cluster:
		return clusterRules()
	case Kubelet:
		return []rule{
			{path: "clusterDomain", lift: "spec.network.dnsDomain"},
			{path: "staticPodPath", agrees: is("/etc/kubernetes/manifests"), advice: "static pods are always in /etc/kubernetes/manifests; remove it"},
			{path: "containerRuntimeEndpoint", agrees: isContainerdSocket, advice: ownRuntime, stock: true},
			{path: "cgroupDriver", agrees: is("systemd"), advice: "the kubelet and containerd always use systemd; remove it", stock: true},
		}
	case Proxy:
		return []rule{
			{path: "mode", lift: "spec.network.proxyMode"},
			{path: "clusterCIDR", lift: "spec.network.podSubnet"},
			{path: "hostnameOverride", agrees: isHostName, advice: useName},
		}
	}
	const flags = "nodeRegistration.kubeletExtraArgs"
	taints := isEmptyList
	if kind == Init {
		taints = isFirstMastersTaints
	}
	return []rule{
		{path: "nodeRegistration.ignorePreflightErrors", lift: "spec.preflight.ignore"},
		{path: "nodeRegistration.name", agrees: isHostName, advice: useName},
		{path: "nodeRegistration.criSocket", agrees: isContainerdSocket, advice: ownRuntime, stock: true},
		{path: "nodeRegistration.taints", agrees: taints, advice: "set taints on the host instead; with no nodes, masters take pods"},
		{path: "nodeRegistration.imagePullPolicy", agrees: is("IfNotPresent", "Never"), advice: "the installer brings the images to each host; remove it", stock: true},
		{path: flags, names: "node-ip", agrees: isHostIP, advice: useNodeIP, stock: true},
		{path: flags, names: "hostname-override", agrees: isHostName, advice: useName},
		{path: flags, names: "root-dir", agrees: isPath(func(s Site) string { return s.KubeletDir }), advice: "write spec.dataDirs.kubelet: VALUE instead"},
		{path: flags, names: "container-runtime-endpoint", agrees: isContainerdSocket, advice: ownRuntime, stock: true},
		{path: flags, names: "cgroup-driver", agrees: is("systemd"), advice: "the kubelet and containerd always use systemd; remove it", stock: true},
		{path: "localAPIEndpoint.advertiseAddress", agrees: isMasterIP, advice: useMasterIP, stock: true},
		{path: "localAPIEndpoint.bindPort", agrees: is("6443"), advice: fixedPort},
		{path: "controlPlane", advice: "the installer decides this from spec.masters; remove it", stock: true},
		{path: "discovery", advice: ownJoin, stock: true},
		{path: "bootstrapTokens", advice: ownJoin, stock: true},
		{path: "certificateKey", advice: ownJoin, stock: true},
		{path: "caCertPath", agrees: is("/etc/kubernetes/pki/ca.crt"), advice: ownPKI},
		{path: "skipPhases", agrees: skipsOnlyTheProxy, advice: "the installer chooses kubeadm's phases; remove it " +
			"(spec.network.proxyMode: none leaves out kube-proxy, and spec.network.cni: none the pod network)"},
		{path: "patches", advice: "patch folders are not sent to hosts; use extraArgs, extraEnvs, extraVolumes or a KubeletConfiguration"},
		{path: "dryRun", agrees: is("false"), advice: "pass --dry-run instead"},
	}
}

func clusterRules() []rule {
	const api, etcd, manager = "apiServer.extraArgs", "etcd.local.extraArgs", "controllerManager.extraArgs"
	// The second is the official registry's former name.
	official := is("registry.k8s.io", "k8s.gcr.io")
	pods := isSubnets(func(s Site) []netip.Prefix { return s.PodSubnets })
	services := isSubnets(func(s Site) []netip.Prefix { return s.ServiceRanges })
	return []rule{
		{path: "clusterName", lift: "metadata.name"},
		{path: "kubernetesVersion", lift: "spec.kubernetes"},
		{path: "controlPlaneEndpoint", lift: "spec.api.domain", lifts: isDomain, agrees: isAPIAddress, advice: usePublic},
		{path: "apiServer.certSANs", lift: "spec.api.extraSANs"},
		{path: "networking.podSubnet", lift: "spec.network.podSubnet"},
		{path: "networking.serviceSubnet", lift: "spec.network.serviceSubnet"},
		{path: "networking.dnsDomain", lift: "spec.network.dnsDomain"},
		{path: "encryptionAlgorithm", lift: "spec.certificates.keyType"},
		{path: "certificateValidityPeriod", lift: "spec.certificates.lifetime"},
		{path: "caCertificateValidityPeriod", lift: "spec.certificates.caLifetime"},
		{path: "etcd.local.dataDir", lift: "spec.dataDirs.etcd"},
		{path: "certificatesDir", agrees: is("/etc/kubernetes/pki"), advice: ownPKI},
		{path: "imageRepository", agrees: official, advice: useMirror, stock: true},
		{path: "dns.imageRepository", agrees: is("registry.k8s.io/coredns", "k8s.gcr.io/coredns"), advice: useMirror, stock: true},
		{path: "dns.imageTag", advice: useMirror, stock: true},
		{path: "etcd.local.imageRepository", agrees: official, advice: useMirror, stock: true},
		{path: "etcd.local.imageTag", agrees: isEtcdTag, advice: "write spec.versions.etcd: VALUE instead", stock: true},
		{path: "dns.type", agrees: is("CoreDNS"), advice: "kubeadm installs only CoreDNS; remove it"},
		{path: "useHyperKubeImage", agrees: is("false"), advice: "Kubernetes no longer has that image; remove it"},
		{path: "dns.disabled", agrees: is("false"), advice: "CoreDNS is always installed, and a cluster is not healthy without it; remove it"},
		{path: "proxy.disabled", agrees: isProxyOff, advice: "remove it, and set spec.network.proxyMode: none to go without kube-proxy"},
		{path: "etcd.external", advice: useExternal},
		{path: etcd, names: "name initial-cluster* listen-client-urls listen-peer-urls *advertise-*-urls force-new-cluster", advice: ownEtcd},
		{path: etcd, names: "data-dir", agrees: isPath(func(s Site) string { return s.EtcdDir }), advice: "write spec.dataDirs.etcd: VALUE instead"},
		{path: api, names: "advertise-address", agrees: isMasterIP, advice: useMasterIP, stock: true},
		{path: api, names: "secure-port", agrees: is("6443"), advice: fixedPort},
		{path: api, names: "etcd-servers", advice: useExternal, stock: true},
		{path: api, names: "anonymous-auth", agrees: is("true"), advice: "health probes and joining hosts need anonymous requests; remove it"},
		{path: api, names: "service-cluster-ip-range", agrees: services, advice: "write spec.network.serviceSubnet: VALUE instead"},
		{path: manager, names: "service-cluster-ip-range", agrees: services, advice: "write spec.network.serviceSubnet: VALUE instead"},
		{path: manager, names: "cluster-cidr", agrees: pods, advice: "write spec.network.podSubnet: VALUE instead"},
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
		case r.lift != "" && (r.lifts == nil || r.lifts(n.Value())):
			c.Lifts = append(c.Lifts, Lift{r.lift, n})
		// An empty list of taints asks kubeadm to leave masters untainted.
		case n.Scalar() || len(n.Kids) > 0 || n.Key == "taints":
			c.claims = append(c.claims, claim{rule: r, at: n, value: n})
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
				c.claims = append(c.claims, claim{rule: r, at: item, value: item.Get("value"), subject: tree.Clip(name) + " "})
				return true
			}
		}
		return false
	})
}

// claim is a field that a rule took out, and that is fine only if it agrees with the cluster.
type claim struct {
	rule
	at, value *tree.Node
	subject   string
}

// Judge refuses the fields that are the installer's to set, unless they agree with the site.
func (s Set) Judge(site Site, r *tree.Report) {
	for _, c := range s.claims {
		if c.agrees != nil && c.agrees(c.value, site) {
			continue
		}
		if advice := strings.ReplaceAll(c.advice, "VALUE", tree.Clip(c.value.Value())); c.stock && s.imported {
			r.Warn(c.at, "%signored: %s", c.subject, advice)
		} else {
			r.Fault(c.at, "%scannot be set: %s", c.subject, advice)
		}
	}
}

// FirstAtOdds gives the line of a field that agrees with the site as it is, but not as it will be, or 0.
func (s Set) FirstAtOdds(next, now Site) int {
	for _, c := range s.claims {
		if c.agrees != nil && c.agrees(c.value, now) && !c.agrees(c.value, next) && (!c.stock || !s.imported) {
			return c.at.Line
		}
	}
	return 0
}

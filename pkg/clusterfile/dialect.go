package clusterfile

import (
	"regexp"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile/internal/overlay"
	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

// dialect is the tool that a file was written for.
type dialect string

const (
	native dialect = ""
	sealer dialect = "sealer"
	sealos dialect = "sealos"
)

// imageVersion also matches tags such as v1-34-3-sealerio-2.
var imageVersion = regexp.MustCompile(`^v?(\d+)[.-](\d+)[.-](\d+)`)

func dialectOf(root *tree.Node) dialect {
	// Neither tool checks apiVersion, so the image decides where it says nothing.
	switch version, image := root.Get("apiVersion").Value(), root.Get("spec", "image"); {
	case strings.HasPrefix(version, "installer/"):
		return native
	case strings.Contains(version, "sealos"):
		return sealos
	case strings.Contains(version, "sealer"), image.Scalar():
		return sealer
	case image.Is(tree.List):
		return sealos
	}
	return native
}

// each calls handle for the fields of a map that are among known and not empty.
func (d *decoder) each(n *tree.Node, known string, handle func(*tree.Node)) {
	if n.Absent() {
		return
	}
	if !n.Is(tree.Map) {
		d.Fault(n, "must be a map")
		return
	}
	names := strings.Fields(known)
	for _, kid := range n.Kids {
		switch {
		case kid.Absent() || !kid.Scalar() && kid.Zero() && kid.Key != "labels":
		case slices.Contains(names, kid.Key):
			handle(kid)
		case !kid.Zero():
			d.Unknown(kid, names)
		}
	}
}

func (d *decoder) importCluster() {
	c := &d.cluster
	d.at[&c.APIVersion], d.at[&c.Kind] = d.root, d.root
	d.each(d.root, "apiVersion kind metadata spec status", func(*tree.Node) {})
	d.decode(d.root.Get("metadata", "name"), fieldAt(c, "metadata.name"))
	d.each(d.root.Get("spec"), `image env ssh hosts cmd cmd_args command appNames dataRoot containerRuntime hostAliases
		registry provider network certSANS masters nodes`, d.importSpecField)
}

func (d *decoder) importSpecField(n *tree.Node) {
	switch n.Key {
	case "image":
		for _, image := range d.texts(n) {
			d.importImage(image)
		}
	case "env":
		d.ipv6Hosts = d.firstHostIs6()
		for _, entry := range d.texts(n) {
			d.importEnv(entry)
		}
	case "ssh":
		d.importSSH(n, &d.cluster.Spec.SSH)
	case "hosts":
		if !n.Is(tree.List) {
			d.Fault(n, "must be a list of groups, each with ips and roles")
			return
		}
		for _, group := range n.Kids {
			d.importGroup(group)
		}
	case "masters", "nodes":
		d.each(n, "ipList count cpu memory systemDisk dataDisks", func(kid *tree.Node) {
			if kid.Key == "ipList" {
				d.decode(kid, fieldAt(&d.cluster, "spec."+n.Key))
			} else if n.Get("ipList").Zero() && !kid.Zero() && kid.Value() != "0" {
				d.Fault(kid, "the installer creates no machines; list their addresses under ipList")
			} else {
				d.Warn(kid, "ignored: the installer creates no machines, and uses those in ipList")
			}
		})
	case "network":
		d.each(n, "podCIDR svcCIDR cniName interface withoutCNI", func(kid *tree.Node) {
			if path, ok := map[string]string{"podCIDR": "podSubnet", "svcCIDR": "serviceSubnet"}[kid.Key]; ok {
				d.decode(kid, fieldAt(&d.cluster, "spec.network."+path))
			} else if kid.Key == "interface" {
				d.Warn(kid, "ignored: convert the file and set nodeIP on each host to choose its network")
			} else if !kid.Zero() && kid.Value() != string(Flannel) {
				d.leaveOutCNI(kid, "the pod network")
			}
		})
	case "certSANS":
		d.decode(n, fieldAt(&d.cluster, "spec.api.extraSANs"))
	case "provider":
		if !strings.EqualFold(n.Value(), "BAREMETAL") {
			d.Fault(n, "the installer creates no machines; create them first, list their addresses and remove this line")
		}
	case "containerRuntime":
		if n.Get("type").Value() != "containerd" {
			d.Warn(n, "ignored: the cluster runs on containerd; if hosts have Docker, convert the file and set spec.containerd.existing")
		}
	case "dataRoot":
		d.Warn(n, "ignored: convert the file and set spec.dataDirs to move data")
	case "hostAliases":
		d.Warn(n, "ignored: add these names to DNS or to /etc/hosts on the hosts")
	case "registry":
		d.Warn(n, "ignored: the installer runs no registry; convert the file and set spec.artifacts.mirrors or spec.artifacts.images")
	default:
		d.Warn(n, "ignored: the installer runs no applications or commands from images; run them with kubectl or helm afterwards")
	}
}

// texts returns the entries of a list of strings, or a string by itself.
func (d *decoder) texts(n *tree.Node) []*tree.Node {
	if n.Scalar() {
		return []*tree.Node{n}
	}
	if n.Is(tree.Map) || slices.ContainsFunc(n.Kids, func(kid *tree.Node) bool { return !kid.Scalar() }) {
		d.Fault(n, "must be a list of single values")
		return nil
	}
	return n.Kids
}

func (d *decoder) importImage(n *tree.Node) {
	image := tree.Clip(n.Value())
	name, tag, _ := strings.Cut(n.Value()[strings.LastIndex(n.Value(), "/")+1:], ":")
	named := func(names ...string) bool {
		return slices.ContainsFunc(names, func(s string) bool { return name == s || strings.HasPrefix(name, s+"-") })
	}
	switch version := imageVersion.FindStringSubmatch(tag); {
	case named("k3s", "k0s"):
		d.Fault(n, "%s is not a kubeadm cluster; name an image such as kubernetes:%s", image, DefaultVersion())
	case named("kubernetes") && !named("kubernetes-dashboard") && version != nil:
		d.lift(overlay.Lift{Field: "spec.kubernetes", Value: n.With(tree.String, "v"+strings.Join(version[1:], "."))})
		if name != "kubernetes" {
			d.Warn(n, "only the release is taken from %s; the cluster runs stock Kubernetes on containerd", image)
		}
	case named("calico", "cilium", "kube-ovn", "weave", "antrea", "canal", "kube-router", "hybridnet"):
		d.leaveOutCNI(n, image)
	case named("flannel"):
		d.Warn(n, "%s is not used; the installer sets up its own flannel", image)
	default:
		d.Warn(n, "%s is not installed; add it with kubectl or helm afterwards", image)
	}
}

func (d *decoder) leaveOutCNI(n *tree.Node, what string) {
	d.decode(n.With(tree.String, string(NoCNI)), fieldAt(&d.cluster, "spec.network.cni"))
	d.Warn(n, "%s is not installed, and the cluster gets no pod network (cni: none); install it with kubectl or helm afterwards", what)
}

// importEnv names only the key in its notes, since values such as registryPassword are secret.
func (d *decoder) importEnv(n *tree.Node) {
	key, text, ok := strings.Cut(n.Value(), "=")
	value := n.With(tree.String, text)
	paths := map[string]string{
		"CertSANs": "api.extraSANs", "IPvsVIPv4": "api.vip", "IPvsVIPv6": "api.vip", "defaultVIP": "api.vip",
		"PodCIDR": "network.podSubnet", "SvcCIDR": "network.serviceSubnet", "criData": "dataDirs.containerd",
	}
	on, _ := value.Bool()
	switch {
	case !ok:
		d.Fault(n, "must be KEY=value")
	case strings.HasPrefix(key, "IPvsVIP") && paths[key] != "" && (key == "IPvsVIPv6") != d.ipv6Hosts:
		d.Warn(n, "%s is ignored: the cluster has one VIP, in the family of its hosts", key)
	case paths[key] != "":
		// The last entry of a key wins.
		d.lifts = slices.DeleteFunc(d.lifts, func(l overlay.Lift) bool { return l.Field == "spec."+paths[key] })
		d.lifts = append(d.lifts, overlay.Lift{Field: "spec." + paths[key], Value: value.With(tree.String, strings.ReplaceAll(text, ";", ","))})
	case key == "IPv6DualStack":
		d.dualStack = nil
		if on {
			d.dualStack = n
		}
	case key == "UseIPasNodeName":
		if on {
			d.Fault(n, "nodes are named after their hosts; remove this entry, or also convert the file and set name on each host")
		}
	default:
		d.Warn(n, "%s is ignored: it is read by %s's images, which the installer does not run", tree.Clip(key), d.dialect)
	}
}

func (d *decoder) firstHostIs6() bool {
	for _, group := range d.root.Get("spec", "hosts").Items() {
		for _, ip := range group.Get("ips").Items() {
			return strings.Count(ip.Value(), ":") > 1
		}
	}
	return false
}

// importedSSHNames gives our names for the SSH fields that those tools call otherwise.
func importedSSHNames() map[string]string {
	return map[string]string{"passwd": "password", "pk": "keyFile", "pkPasswd": "passphrase"}
}

func (d *decoder) importSSH(n *tree.Node, s *SSH) {
	names := importedSSHNames()
	// The last three are ours: join saves them with the hosts that it adds.
	d.each(n, "user passwd pk pkPasswd port encrypted pkData pkName sudoPassword bastion hostKeys", func(kid *tree.Node) {
		switch key := kid.Key; {
		case key == "encrypted":
			if on, _ := kid.Bool(); on {
				d.Fault(kid, "sealer's encrypted passwords cannot be read; remove this line and write passwd: {env: NAME}")
			}
		case key == "pkData":
			d.Fault(kid, "a key cannot be inline; save it to a file and name that in pk")
		case key == "pkName":
			d.Warn(kid, "ignored: name the key's file in pk")
		case key == "port" && kid.Value() == "0":
		case key == "pk" && strings.HasPrefix(kid.Value(), "$HOME/"):
			d.decode(kid.With(tree.String, "~"+strings.TrimPrefix(kid.Value(), "$HOME")), fieldAt(s, "keyFile"))
		case names[key] != "":
			d.decode(kid, fieldAt(s, names[key]))
		default:
			d.decode(kid, fieldAt(s, key))
		}
	})
}

func (d *decoder) importGroup(group *tree.Node) {
	var settings Host
	d.each(group, "ips roles ssh env labels taints name nodeIP", func(n *tree.Node) {
		switch n.Key {
		case "ips", "roles":
		case "ssh":
			d.importSSH(n, &settings.SSH)
		case "env":
			d.Warn(n, "ignored: it is read by %s's images, which the installer does not run", d.dialect)
		case "taints":
			kept := n.With(tree.List, "")
			for _, taint := range d.texts(n) {
				if strings.HasSuffix(taint.Value(), "-") {
					d.Warn(taint, "ignored: the installer only adds taints; remove this one with kubectl taint afterwards")
				} else {
					kept.Kids = append(kept.Kids, taint)
				}
			}
			d.decode(kept, fieldAt(&settings, "taints"))
		default:
			d.decode(n, fieldAt(&settings, n.Key))
		}
	})
	ips := group.Get("ips")
	if ips.Zero() {
		return
	}
	master := d.importRoles(group, &settings)
	if master && d.at[&d.cluster.Spec.Masters] == nil {
		d.at[&d.cluster.Spec.Masters] = group.Parent
	}
	d.checkTaints(group, settings.Taints)
	for _, ip := range d.texts(ips) {
		d.addHosts(group, ip, settings, master)
	}
}

func (d *decoder) importRoles(group *tree.Node, settings *Host) (master bool) {
	member := false
	for _, n := range group.Get("roles").Items() {
		switch role := n.Value(); {
		case role == "master" || role == "node":
			member, master = true, master || role == "master"
		case role == "amd64" || role == "arm64": // Each host is asked for its architecture.
		case role == "registry":
			d.Warn(n, "ignored: the installer runs no registry")
		case d.dialect == sealos || tree.Nearest(role, []string{"master"}) != "":
			d.Fault(n, "%s", tree.OneOf(role, []string{"master", "node"}))
			member = true
		default:
			label, err := checkLabelKey("node-role.kubernetes.io/" + role)
			if err != nil {
				d.Fault(n, "%v", err)
			}
			if settings.Labels == nil {
				settings.Labels = map[string]string{}
			}
			member, settings.Labels[label] = true, ""
		}
	}
	if !member {
		d.Fault(group, "these hosts have no role in the cluster; add master or node to roles, or remove them")
	}
	return master
}

// importDocument accounts for a document of a kind that only sealer or sealos has.
func (d *decoder) importDocument(doc *tree.Node) bool {
	kind, spec := doc.Get("kind"), doc.Get("spec")
	name := tree.Clip(strings.TrimSpace(kind.Value() + " " + doc.Get("metadata", "name").Value()))
	switch {
	case kind.Value() == "KubeadmConfig", kind.Value() == "Config" && strings.Contains(spec.Get("path").Value(), "kubeadm"):
		d.Fault(kind, "%s cannot be applied; write its settings as documents of the kinds %s", name, strings.Join(overlay.Kinds(), ", "))
	case kind.Value() == "Plugin" && spec.Get("type").Value() == "HOSTNAME":
		d.Fault(kind, "%s cannot be applied, and a node cannot be renamed later; remove it, and name the hosts first or set name on each", name)
	case kind.Value() == "Plugin":
		d.Warn(kind, "%s is not run; run its commands with `installer exec`, and set labels and taints on the hosts", name)
	case kind.Value() == "Config", kind.Value() == "Application":
		d.Warn(kind, "%s is ignored: it configures an image's application; give these settings to kubectl or helm afterwards", name)
	default:
		return false
	}
	return true
}

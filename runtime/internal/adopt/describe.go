package adopt

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// Cluster is one that can be adopted.
type Cluster struct {
	// Text is its Clusterfile, with any secret that the settings hold, and File that as it is read.
	Text []byte
	File *clusterfile.Cluster
	// Identity is the same in every try, so that one finishes what another began. Generation is that of an earlier try's record.
	Identity   record.Identity
	Generation int
	// Hosts are by their IDs in File.
	Hosts map[string]Inheritance
	// Keys are the files that every master must have before the installer can run the cluster.
	Keys []render.File
	// Plaintext says that Secrets are not encrypted at rest.
	Plaintext bool
	// Versions are the newest of containerd and etcd on any host.
	Versions           artifacts.Versions
	Findings, Warnings []string
}

// draft is a Cluster as it is being described.
type draft struct {
	Cluster
	hosts []*Host
	api   snapshot.Kubeadm
	// stored is the ClusterConfiguration in kubeadm's ConfigMap.
	stored    settings
	name      string
	spec      clusterfile.Spec
	documents []byte
	// staying are the files with settings that remain their host's own.
	staying []string
	reasons refusal.Reasons
}

func (d *draft) masters() []*Host { return lists.Filter(d.hosts, (*Host).Master) }

func (d *draft) refuse(reason refusal.Reason) { d.reasons = append(d.reasons, reason) }

func (d *draft) found(format string, args ...any) {
	d.Findings = append(d.Findings, fmt.Sprintf(format, args...))
}

func (d *draft) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(d.Warnings, warning) {
		d.Warnings = append(d.Warnings, warning)
	}
}

func (d *draft) stays(files ...string) { d.staying = lists.Union(d.staying, files) }

// same gives the value that a Clusterfile has once for all hosts, and refuses hosts that differ in it.
func (d *draft) same(what string, values []string) string {
	if distinct := lists.Union(values); len(distinct) > 1 {
		d.refuse(refusal.Settings.Because("%s differs between the hosts, and a Clusterfile has one for all: %s", what, lists.Join(distinct)).Fix("make it the same everywhere"))
	}
	return values[0]
}

func (d *draft) noteVersion(name, version string) {
	if d.Versions[name] == "" || artifacts.Older(d.Versions[name], version) {
		d.Versions[name] = version
	}
}

// Describe takes the hosts of all the cluster's Nodes. base gives what only the operator can know, such as logins and mirrors, and may
// be empty. dir is where the file's paths start.
func Describe(hosts []*Host, api snapshot.Kubeadm, base *clusterfile.Cluster, dir string) (*Cluster, refusal.Reasons) {
	d := &draft{hosts: lists.FirstThose(hosts, (*Host).Master), api: api, spec: base.Spec}
	d.Versions, d.Hosts, d.spec.Versions = artifacts.Versions{}, map[string]Inheritance{}, clusterfile.Versions{}
	var err error
	if d.stored, err = readYAML(api.ClusterConfiguration); err != nil || len(d.stored) == 0 {
		return nil, refusal.Reasons{refusal.Settings.Because("the cluster has no readable ConfigMap kube-system/kubeadm-config").Fix("only a cluster that kubeadm built can be adopted")}
	}
	d.name = cmp.Or(base.Metadata.Name, asLabel(d.stored.take("clusterName")), "kubernetes")
	for _, parts := range [][]func(*draft){
		{identify, describeVersion},
		{describeNetwork, describeEtcd, checkAddresses, checkDNS},
		{describeKeys, describeEncryption, describeAudit, describeVIP, describeEndpoint, describeProxy, describeControlPlane, describeHosts, checkDropIns, checkStaticPods},
		{reportLeftovers, func(d *draft) { d.compose(dir) }},
		{warnOfDataDirs},
	} {
		for _, part := range parts {
			part(d)
		}
		if len(d.reasons) > 0 {
			return nil, d.reasons
		}
	}
	return &d.Cluster, nil
}

var notInLabel = regexp.MustCompile(`[^a-z0-9]+`)

// asLabel makes a name for the Clusterfile of kubeadm's, which may be any text.
func asLabel(name string) string {
	name = notInLabel.ReplaceAllString(strings.ToLower(name), "-")
	return strings.Trim(name[:min(len(name), 63)], "-")
}

// identify names the cluster after the UID of kube-system, which is as random as a new cluster's ID.
func identify(d *draft) {
	ca, _ := pki.Fingerprint(d.hosts[0].Files[render.CAPath]) // It has opened the API.
	d.Identity = record.Identity{ID: checksum.Of([]byte(d.api.UID + ca))[:26], Name: d.name, CA: ca}
	for _, h := range d.hosts {
		own, _ := pki.Fingerprint(h.Files[render.CAPath])
		stored, err := record.Decode[record.Host](h.Files[record.HostPath])
		if refused := h.Admit(); refused != nil {
			d.refuse(refusal.Settings.Of(refused))
		} else if own != ca || err == nil && stored.Cluster.ID != d.Identity.ID {
			d.refuse(refusal.Identity.On(h.Label(), "it belongs to another cluster than %s", d.hosts[0].Name()).Fix("check that SSH leads to the right machine"))
		}
		if earlier, err := record.Decode[record.Cluster](h.Files[record.ClusterPath]); err == nil {
			d.Generation = max(d.Generation, earlier.Generation)
		}
	}
}

// Admit refuses a host for what shows on it alone, before the API is asked.
func (h *Host) Admit() error {
	const stamps = "/etc/installer/done/"
	done := snapshot.Stamps{string(render.KubeletComponent): string(h.Files[stamps+string(render.KubeletComponent)])}
	if h.Files[record.HostPath] != nil && (!done.Inherited() || h.Files[stamps+"updating"] != nil) {
		return refusal.Identity.On(h.Label(), "the installer runs it already").Fix("go on with installer apply; to get the cluster's file again, run: installer recover")
	}
	if _, err := h.version(); err != nil && h.Master() {
		return err
	}
	return h.checkRuntime()
}

// version is that of a master's API server.
func (h *Host) version() (v clusterfile.Version, err error) {
	m, err := h.manifest(render.APIManifest)
	if err != nil {
		return v, refusal.Files.On(h.Label(), "%v", err)
	}
	const oldest = 33
	tag := m.tag()
	v, err = clusterfile.ParseVersion(tag)
	if err == nil {
		_, err = artifacts.ReleaseOf(v.Minor, v.Patch)
	}
	switch minor := artifacts.Minor(tag); {
	case minor > 0 && minor < oldest:
		var way []string
		for next := minor + 1; next <= oldest; next++ {
			way = append(way, fmt.Sprintf("1.%d", next))
		}
		return v, refusal.Version.On(h.Label(), "it runs Kubernetes %s, and the installer runs 1.%d and later", tag, oldest).
			Fix("first take the cluster through each of these with kubeadm upgrade: %s", lists.Join(way))
	case err != nil:
		return v, refusal.Version.On(h.Label(), "it runs Kubernetes %s, which this installer does not know", tag).Fix("use a newer installer, or an official release of Kubernetes")
	}
	return v, nil
}

func describeVersion(d *draft) {
	if len(d.reasons) > 0 {
		return
	}
	d.spec.Kubernetes, _ = d.hosts[0].version() // Admit has checked each.
	for _, h := range d.hosts {
		if own, _ := h.version(); h.Master() && own != d.spec.Kubernetes || artifacts.Older(d.spec.Kubernetes.String(), h.Node.Version) {
			d.refuse(refusal.Version.On(h.Label(), "it runs another version than the API server of %s, which has %s", d.hosts[0].Name(), d.spec.Kubernetes).
				Fix("finish the upgrade with kubeadm first"))
		}
	}
	names := func(hosts []*Host) string { return cmp.Or(lists.Some(lists.Map(hosts, (*Host).Name), 10), "none") }
	d.found("cluster %s: Kubernetes %s", d.name, d.spec.Kubernetes)
	d.found("masters: %s", names(d.masters()))
	d.found("nodes: %s", names(d.hosts[len(d.masters()):]))
}

// compose refuses the settings that no Clusterfile may have.
func (d *draft) compose(dir string) {
	var err error
	if d.Text, err = clusterfile.Compose(d.name, d.spec, d.documents, dir); err == nil {
		d.File, err = clusterfile.Parse(bytes.NewReader(d.Text), "", dir)
	}
	if faults, are := errors.AsType[clusterfile.Faults](err); are {
		for _, fault := range faults {
			d.refuse(refusal.Settings.Because("the cluster has a setting that a Clusterfile cannot: %s: %s", fault.Field, fault.Message))
		}
		return
	} else if err != nil {
		d.refuse(refusal.Settings.Of(err))
		return
	}
	for i, entry := range slices.Concat(d.File.Spec.Masters, d.File.Spec.Nodes) {
		d.Hosts[entry.ID()] = inheritanceOf(d, d.hosts[i])
	}
	if len(d.staying) > 0 {
		d.warn("these stay in effect on the hosts that have them, and a host that joins later does not get them: %s", lists.Some(d.staying, 20))
	}
}

package op_test

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/installer/installer/runtime/internal/quorum"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

var localSetting = regexp.MustCompile(`(?m)^(kubernetesVersion|    imageTag): (\S+)|name: (initial-cluster\S*)\s+value: (\S+)`)

// settings reads what kubeadm would of the config that the step sent. etcd's tag is the last imageTag.
func (c call) settings() map[string]string {
	found := map[string]string{}
	for _, match := range localSetting.FindAllStringSubmatch(c.m.Files[render.KubeadmLocalPath], -1) {
		found[strings.TrimSpace(match[1]+match[3])] = strings.Trim(match[2]+match[4], `"`)
	}
	return found
}

func (c call) makeEtcd() {
	s := c.settings()
	c.m.setEtcd(s["imageTag"], s["initial-cluster-state"], s["initial-cluster"])
}

// startEtcd judges the manifest that kubeadm writes for a master's start, and creates the cluster that it describes if that is new.
func (c call) startEtcd() {
	r, m, s := c.r, c.m, c.settings()
	if r.External != nil {
		c.never(r.External.Owner != r.steps.Records.Cluster().Cluster, "the API server would write under a prefix that is not the cluster's")
		c.never(slices.ContainsFunc(m.Images, func(ref string) bool { return strings.Contains(ref, "/etcd:") }), "it has etcd's image")
		return
	}
	var peers quorum.Members
	for peer := range strings.SplitSeq(s["initial-cluster"], ",") {
		name, address, _ := strings.Cut(peer, "=https://")
		r.Serial++
		peers = append(peers, quorum.Member{ID: r.Serial, Name: name, IP: netip.MustParseAddrPort(address).Addr()})
	}
	creates := s["initial-cluster-state"] == "new"
	if creates {
		c.never(len(r.steps.Records.Cluster().Founders) == 0, "a finished cluster would be created again")
		c.never(slices.ContainsFunc(peers, func(peer quorum.Member) bool { return r.Hosts[peer.IP.String()].ca() != m.ca() }), "a founder lacks the CA")
		if r.CA != m.ca() || !r.any(func(m *machine) bool { return m.Member != 0 || m.has(render.EtcdManifest) }) {
			r.Etcd, r.CA, r.stored = peers, m.ca(), stored{Nodes: map[string]snapshot.Node{}}
		}
	}
	member, inEtcd := r.Etcd.At(m.IP)
	c.never(!inEtcd || (creates || m.Member == 0) && len(peers) != len(r.Etcd), "this would be a second etcd")
	c.never(m.Member != 0 && m.Member != member.ID, "it holds the data of a removed member")
	c.never(m.Member == 0 && member.Started && r.Etcd.HasQuorum(), "its member's data is gone")
	c.makeEtcd()
}

func (c call) makeControlPlane() {
	manifest := "image: kube-apiserver:" + c.settings()["kubernetesVersion"] + "\n"
	if strings.Contains(c.m.Files[render.KubeadmLocalPath], badFlag) {
		manifest += badFlag
	}
	for _, path := range documentPath.FindAllString(c.m.Files[render.KubeadmLocalPath], -1) {
		manifest += " " + path
	}
	c.m.put(manifest, render.ControlPlane()[1:]...)
	c.pointSigner()
	c.m.load(render.APIServer, render.ControllerManager, render.Scheduler)
	c.m.Broken, c.m.Expired = false, false
	if c.r.External != nil {
		c.r.External.Used, c.r.CA = true, c.m.ca()
		c.trustEtcd()
	}
}

func (c call) makeKubelet() {
	c.m.put(byKubeadm, render.KubeletComponent.Paths()...)
	c.restartKubelet()
}

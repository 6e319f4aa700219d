// Package snapshot is what was observed of hosts and their cluster. A nil part is unknown, never absent.
package snapshot

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/quorum"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
)

// Snapshot is all that a plan is made from, besides the file and the intent.
type Snapshot struct {
	Now   time.Time
	Hosts []*Host
	// Record is the newest copy on any master that answered, and Live its Clusterfile.
	Record *record.Cluster
	Live   *clusterfile.Cluster
	// HasPKI says that a master gave the cluster's CAs and keys.
	HasPKI bool
	// KeyFaults names each key that the masters share and that their copies cannot repair.
	KeyFaults refusal.Reasons
	// CAExpiry is when the cluster's CA expires, if HasPKI.
	CAExpiry time.Time
	Keys     Keys
	// Etcd is a member list that a quorum confirmed.
	Etcd quorum.Members
	API  *API
	// Outage is why Etcd or API is unknown.
	Outage string
	// EtcdContent is known only of an external etcd, whose members are not in Etcd.
	EtcdContent *EtcdContent
	// EtcdClient has the SHA-256 of each of this machine's files for an external etcd, by path. Without it, masters keep theirs.
	EtcdClient map[string]string

	hostIndex   lists.Index[*Host]
	memberIndex lists.Index[record.Member]
}

// Host is a machine that the file or the cluster's record names.
type Host struct {
	Spec   clusterfile.Host
	Role   record.Role
	Listed bool
	// Member is the ID under which the record knows a host that the file does not list.
	Member string
	// Facts is nil when the host could not be probed, and Failure then says why.
	Facts   *Facts
	Failure string
	// Refused says that the host answered but would not have us: a login, a host key, a broken probe.
	Refused bool
	// Connected says that the login worked, whatever became of the probe.
	Connected bool
	// Peer is the address at which SSH reached the host, if known.
	Peer netip.Addr
	// APIReady says that the master's own API server is ready.
	APIReady bool
	// BadKeys lists the keys, certificates and kubeconfigs that a master has in an unusable form, or unlike the other masters.
	BadKeys []string
	// OldKeys is the kind of which a master has yet to get the present keys. Those files are not among BadKeys.
	OldKeys record.KeyKind
	// Expiry is when the first of a master's own certificates ends, apart from kubelet's and those that end with their CA.
	// It is zero if there is none.
	Expiry time.Time
	// Boot is known only to the operations that ask for it.
	Boot Boot
}

// API is what the Kubernetes API told.
type API struct {
	Nodes map[string]Node
	// Empty says that the API holds nothing of what an install stores.
	Empty bool
	// Missing names the system's objects that are gone, by the component that makes them.
	Missing  map[string][]string
	Policies NetworkPolicies
	Floating Claim
	// AddonDrift says, by add-on, how its objects differ from what was applied.
	AddonDrift map[string]AddonDrift
	// Published is the list of masters that the VIP pods follow. It is the last thing that a first install stores.
	Published []netip.Addr
	Addons    []record.Addon
	// Losses holds, by node name, what would go with each node that may be removed.
	Losses map[string][]Loss
	// These are known only to the operations that ask for them.
	Reboots  record.Reboots
	KeyUsers KeyUsers
	Admins   []Admin
}

// AddonDrift has a line for each of an add-on's objects that differs. Edited says that some are more than missing.
type AddonDrift struct {
	Lines  []string
	Edited bool
}

// Node is a Node object.
type Node struct {
	Name  string
	IPs   []netip.Addr
	Ready bool
	// Silent says that kubelet has stopped reporting.
	Silent     bool
	Version    string
	PodSubnets []netip.Prefix
	Marks      Marks
	// Managed is the part of the marks that the installer set, without values.
	Managed []string
	// Draining says that the installer cordoned the node.
	Draining bool
	// Maintenance says that it was drained for that, and BootID from which boot kubelet last reported.
	Maintenance bool
	BootID      string
	// Cordoned says that it takes no new pods, whoever asked for that.
	Cordoned bool
}

// Compare orders Nodes by their addresses, as people list hosts.
func (n Node) Compare(other Node) int {
	return cmp.Or(slices.CompareFunc(n.IPs, other.IPs, netip.Addr.Compare), cmp.Compare(n.Name, other.Name))
}

// Marks are a node's labels and taints.
type Marks struct {
	Labels map[string]string
	Taints []clusterfile.Taint
}

// LossKind is a reason why a drain cannot give something back.
type LossKind string

// The kinds of loss.
const (
	NoController LossKind = "pod with no controller"
	EmptyDir     LossKind = "emptyDir data of pod"
	LocalVolume  LossKind = "local volume"
)

// Loss is something that exists only on one node.
type Loss struct {
	Kind LossKind
	Name string
}

func (l Loss) String() string { return fmt.Sprintf("%s %s", l.Kind, l.Name) }

// TaintKey names a taint in Marks.Keys.
func TaintKey(key, effect string) string { return "taint:" + key + ":" + effect }

// LabelKey names a label in Marks.Keys.
func LabelKey(key string) string { return "label:" + key }

// Keys names each mark, in order.
func (m Marks) Keys() []string {
	var keys []string
	for key := range m.Labels {
		keys = append(keys, LabelKey(key))
	}
	for _, t := range m.Taints {
		keys = append(keys, TaintKey(t.Key, t.Effect))
	}
	slices.Sort(keys)
	return keys
}

// Bears says whether the node has the wanted marks, and no other that the installer set.
func (n Node) Bears(wanted Marks) bool {
	for key, value := range wanted.Labels {
		if got, ok := n.Marks.Labels[key]; !ok || got != value {
			return false
		}
	}
	missing := func(t clusterfile.Taint) bool { return !slices.Contains(n.Marks.Taints, t) }
	return !slices.ContainsFunc(wanted.Taints, missing) && slices.Equal(n.Managed, wanted.Keys())
}

// ManagedMarks gives the marks that the installer has set on the node, but with those of these keys as wanted has them.
func (n Node) ManagedMarks(wanted Marks, keys ...string) Marks {
	marks := Marks{Labels: map[string]string{}}
	add := func(from Marks, takes func(key string) bool) {
		for key, value := range from.Labels {
			if takes(LabelKey(key)) {
				marks.Labels[key] = value
			}
		}
		for _, t := range from.Taints {
			if takes(TaintKey(t.Key, t.Effect)) {
				marks.Taints = append(marks.Taints, t)
			}
		}
	}
	add(n.Marks, func(key string) bool { return slices.Contains(n.Managed, key) && !slices.Contains(keys, key) })
	add(wanted, func(key string) bool { return slices.Contains(keys, key) })
	return marks
}

// ID is the host's name in the file.
func (h *Host) ID() string { return cmp.Or(h.Member, h.Spec.ID()) }

// Label names a host for people, as "m1 (192.0.2.11)".
func Label(name, id string) string {
	if name == "" || name == id {
		return id
	}
	return fmt.Sprintf("%s (%s)", name, id)
}

// Name is the node name that the host has, or would get. It is empty if nothing tells.
func (s *Snapshot) Name(h *Host) string {
	member, _ := s.Member(h.ID())
	switch {
	case h.Facts != nil && h.Facts.Record != nil:
		return h.Facts.Record.Name
	case member.State == record.Active:
		return member.Name
	case h.Spec.Name != "":
		return h.Spec.Name
	case h.Facts != nil:
		return h.Facts.Hostname
	}
	return member.Name
}

// Label names the host for people.
func (s *Snapshot) Label(h *Host) string { return Label(s.Name(h), h.ID()) }

// Emptied says that the API of a finished cluster serves from an etcd that has lost the cluster's data.
func (s *Snapshot) Emptied() bool {
	return s.Record != nil && len(s.Record.Founders) == 0 && s.API != nil && s.API.Empty
}

package snapshot

import (
	"net/netip"
	"slices"
	"time"

	"github.com/installer/installer/internal/vip"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/registry"
)

// Facts is one host's answer to the probe.
type Facts struct {
	Hostname        string
	Arch            string
	MachineID       string
	ProductUUID     string
	Addresses       []Address
	CPUs, MemoryMiB int
	Swap            bool
	Zstd            bool
	// Resolver is systemd-resolved's list of real servers, if /etc/resolv.conf names only the local stub.
	Resolver string
	// Active holds containerd, kubelet and a master's timers, if they run. Unsure holds those that neither run nor
	// are known to be stopped.
	Active, Unsure []string
	// WrongSysctls describes each kernel setting that the pod network needs and lacks.
	WrongSysctls []string
	// LacksQueue says that the kernel is known to be unable to enforce NetworkPolicy. EnforcerRan says that it may hold the
	// rules of an enforcer.
	LacksQueue, EnforcerRan bool
	Traits                  Traits
	// CNIConfigs are the files that containerd takes for pod networks.
	CNIConfigs []string
	Firewall   Firewall
	Backups    Backups
	// RenewalFailed says that the last run of the master's timer for certificates did.
	RenewalFailed bool

	Record        *record.Host
	ClusterRecord *record.Cluster
	// DamagedRecords holds the paths of the records that cannot be read. Record is then rebuilt, if the cluster knows the host.
	DamagedRecords []string
	// CA is the fingerprint of the cluster CA on the host.
	CA     string
	Stamps Stamps
	// Paths holds those of the installer's paths that exist, and Sums the SHA-256 of the small ones.
	Paths map[string]PathKind
	Sums  map[string]string
	// Broken lists files that nothing can use: a program or a key of kubelet's that is not whole, or a link that a pod cannot follow.
	Broken []string
	// Made holds the SHA-256 that files had when they were made, for those whose content the settings do not tell.
	Made map[string]string
	// ChangedSinceAdoption lists the files that adopt has described, and that differ by now.
	ChangedSinceAdoption []string
	// EtcdSealed says that etcd's manifest lets it start only from the data that it has.
	EtcdData, EtcdSealed bool
	// ImagesUnlisted says that containerd was asked for its Images, and gave no answer.
	Images         []string
	ImagesUnlisted bool
	// TokenKeys are the IDs of those that have signed its pods' tokens.
	TokenKeys []string
	// EtcdTag and APIVersion are what a master's manifests name.
	EtcdTag, APIVersion string
	// Held lists the images in a master's replica of the local registry.
	Held registry.Held
	// Stored are the registries that it has images of, also if that list is lost.
	Stored     []string
	Containerd ContainerdFiles
	// Sandbox is the pause image of a containerd that is not ours.
	Sandbox string

	// Serving is kubelet's certificate. ServingExpiry is zero unless the cluster's CA vouches for it.
	Serving       []byte
	ServingExpiry time.Time
	// RegistryCert is that of a master's replica.
	RegistryCert []byte
	VIPMasters   []netip.Addr
	VIP          *vip.Status
}

// Address is an address that a host holds.
type Address struct {
	IP netip.Addr
	// Subnet is the network on the same link.
	Subnet    netip.Prefix
	Interface string
	MTU       int
}

// PathKind is what lies at a path.
type PathKind string

// The kinds of path.
const (
	File        PathKind = "file"
	EmptyFolder PathKind = "empty"
	FullFolder  PathKind = "full"
)

// Has says whether every one of the paths exists.
func (f *Facts) Has(paths ...string) bool {
	return !slices.ContainsFunc(paths, func(path string) bool { return f.Paths[path] == "" })
}

// HasWhole says that none of them is broken either.
func (f *Facts) HasWhole(paths ...string) bool {
	return f.Has(paths...) && !slices.ContainsFunc(paths, func(path string) bool { return slices.Contains(f.Broken, path) })
}

// Runs says whether a unit is active.
func (f *Facts) Runs(unit string) bool { return slices.Contains(f.Active, unit) }

// Stopped says whether a unit is known not to run.
func (f *Facts) Stopped(unit string) bool { return !f.Runs(unit) && !slices.Contains(f.Unsure, unit) }

// LacksImage says whether containerd has answered, and without this image.
func (f *Facts) LacksImage(ref string) bool {
	return f.Runs("containerd") && !f.ImagesUnlisted && !slices.Contains(f.Images, ref)
}

// Edited says whether a file is gone, or has other content, since it was made.
func (f *Facts) Edited(path string) bool {
	return f.Made[path] != "" && (!f.Has(path) || f.Sums[path] != "" && f.Sums[path] != f.Made[path])
}

// HoldsAll says whether the host has each of the addresses.
func (f *Facts) HoldsAll(ips []netip.Addr) bool {
	return !slices.ContainsFunc(ips, func(ip netip.Addr) bool { _, held := f.Holds(ip); return !held })
}

// Holds finds one of the host's addresses.
func (f *Facts) Holds(ip netip.Addr) (Address, bool) {
	if i := slices.IndexFunc(f.Addresses, func(a Address) bool { return a.IP == ip }); i >= 0 {
		return f.Addresses[i], true
	}
	return Address{}, false
}

// Beside finds another of the host's addresses, on whose network this one lies.
func (f *Facts) Beside(ip netip.Addr) (Address, bool) {
	if i := slices.IndexFunc(f.Addresses, func(a Address) bool { return a.IP != ip && a.Subnet.Contains(ip) }); i >= 0 {
		return f.Addresses[i], true
	}
	return Address{}, false
}

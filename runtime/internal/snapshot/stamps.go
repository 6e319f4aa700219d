package snapshot

import (
	"strconv"
	"strings"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
)

// Stamps are the files in /etc/installer/done, by name. A script writes one when it has finished a piece of work.
// Their names and values are a stored format, and only this file reads them.
type Stamps map[string]string

// The stamps that Go writes, or has a script write, under fixed names.
const (
	// RegistryStamp is the sum of a replica's settings, and RegistryExpiryStamp when its certificate expires, in Unix seconds.
	RegistryStamp       = "registry"
	RegistryExpiryStamp = "registry-expiry"
	// RegistryTagStamp is the tag of its image.
	RegistryTagStamp = "registry-tag"
	// RegistryFilesStamp lists the host's files about registries, which the settings alone do not tell.
	RegistryFilesStamp = "registry-files"
	// KeysStamp is the ID of the key that signed tokens when a rotation last restarted the host's kubelet.
	KeysStamp = "keys"
)

// WayBack is the value of the stamp "updating": what a rollback can hope for.
type WayBack string

// The ways back.
const (
	ToWorking WayBack = "back"
	// ToDown is that of a master which did not work beforehand.
	ToDown WayBack = "down"
	// NoWayBack is that of an update which brings a new minor of etcd.
	NoWayBack WayBack = "none"
)

// PackageStamp names the stamp that holds a package's version.
func PackageStamp(name string) string { return "package-" + name }

// HookStamp names the stamp that holds the digest of a hook that has run.
func HookStamp(hook clusterfile.Hook) string { return "hook-" + string(hook.When) + "-" + hook.Name }

// Started says that kubeadm has finished on the host.
func (s Stamps) Started() bool { return s["started"] != "" }

// Adopted gives the stamps of a host that kubeadm has started, with components that it made for these releases.
func Adopted(releases map[string]string) Stamps {
	s := Stamps{"started": "yes"}
	for component, release := range releases {
		s[component] = release + " adopted"
	}
	return s
}

// Inherits says that the host still has a component as adopt found it.
func (s Stamps) Inherits(component string) bool { return strings.Contains(s[component], " adopted") }

// Inherited says that the host still runs the programs and units that adopt found.
func (s Stamps) Inherited() bool { return s.Inherits("kubelet-config") }

// Stopped gives the stamps of the host once its control plane has been stopped for a restore.
func (s Stamps) Stopped() Stamps {
	stopped := Stamps{}
	for name, value := range s {
		if name != "started" {
			stopped[name] = value
		}
	}
	return stopped
}

// Wiping says that a wipe has begun.
func (s Stamps) Wiping() bool { return s["wiping"] != "" }

// Networked says that the host was connected to the pod network. It tells a host whose Node was deleted from one whose
// kubelet had yet to register when a run was interrupted.
func (s Stamps) Networked() bool { return s["pod-network"] != "" }

// Untried says that no pod has proved the host's network since kubelet was started anew.
func (s Stamps) Untried() bool { return s["untried"] != "" }

// Updating says that the host's old files are kept beside new ones that have yet to prove themselves.
func (s Stamps) Updating() bool { return s["updating"] != "" }

// WayBack is that of the update.
func (s Stamps) WayBack() WayBack { return WayBack(s["updating"]) }

// KeysChanging says that the host was being given other keys, and has not proved them.
func (s Stamps) KeysChanging() bool { return strings.HasSuffix(s[KeysStamp], "changing") }

// OtherTokenKey says that the host's pods are known to have tokens of another key than this one.
func (s Stamps) OtherTokenKey(id string) bool { return s[KeysStamp] != "" && s[KeysStamp] != id }

// StaleEtcdCA says that the API server has yet to restart with a new CA of the external etcd.
func (s Stamps) StaleEtcdCA() bool { return s["stale-etcd-ca"] != "" }

// PackageVersion is empty if the installer has not installed the package.
func (s Stamps) PackageVersion(name string) string { return s[PackageStamp(name)] }

// Sum is that of the settings from which a component or a group of files was made.
func (s Stamps) Sum(name string) string {
	// Earlier releases put etcd's tag in front.
	if name == "etcd" && strings.HasPrefix(s[name], "3.") {
		_, rest, _ := strings.Cut(s[name], " ")
		return rest
	}
	return s[name]
}

// Release is the version of Kubernetes for which a component was made.
func (s Stamps) Release(component string) string {
	version, _, _ := strings.Cut(s[component], " ")
	return version
}

// SameRelease says whether a component was made for the same versions as one with this sum, whatever the other settings.
func (s Stamps) SameRelease(component, sum string) bool {
	return strings.HasPrefix(s.Sum(component), sum[:strings.LastIndex(sum, " ")+1])
}

// HookDigest is empty if the hook has not run.
func (s Stamps) HookDigest(hook clusterfile.Hook) string { return s[HookStamp(hook)] }

// RemovalBegan says that a before-remove hook has run.
func (s Stamps) RemovalBegan() bool {
	for name := range s {
		if strings.HasPrefix(name, HookStamp(clusterfile.Hook{When: clusterfile.BeforeRemove})) {
			return true
		}
	}
	return false
}

// Registry gives the sum of the settings of a master's replica, and when its certificate expires.
func (s Stamps) Registry() (sum string, expiry time.Time) {
	seconds, _ := strconv.ParseInt(s[RegistryExpiryStamp], 10, 64) // None is long past.
	return s[RegistryStamp], time.Unix(seconds, 0)
}

// RegistryTag is that of the replica's image, or empty if the master has had none. The release that noted none had only one.
func (s Stamps) RegistryTag() string {
	if s[RegistryTagStamp] == "" && s[RegistryStamp] != "" {
		return "2.8.3"
	}
	return s[RegistryTagStamp]
}

// RegistryFiles lists the files about registries that the installer last wrote. A released installer noted none.
func (s Stamps) RegistryFiles() []string { return strings.Fields(s[RegistryFilesStamp]) }

// Seeded says that the master holds the data of this restore, which the others copy.
func (s Stamps) Seeded(epoch int) bool { return s["seeded"] == strconv.Itoa(epoch) }

// reattached is the last restore at whose cluster the host was pointed.
func (s Stamps) reattached() int {
	epoch, _ := strconv.Atoi(s["reattached"]) // None is 0, as on a cluster that was never restored.
	return epoch
}

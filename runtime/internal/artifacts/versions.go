package artifacts

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

// Older says whether one release or tag comes before another. What is no version comes before nothing, and after nothing.
func Older(a, b string) bool {
	first, errA := version.ParseGeneric(a)
	second, errB := version.ParseGeneric(b)
	return errA == nil && errB == nil && first.LessThan(second)
}

// Minor is the second number of a release or tag, or 0 if it has none.
func Minor(release string) int {
	parsed, err := version.ParseGeneric(release)
	if err != nil {
		return 0
	}
	return int(parsed.Minor())
}

// Tag is what follows an image's name.
func Tag(ref string) string { return ref[strings.LastIndex(ref, ":")+1:] }

// Etcd is etcd's image with this tag.
func Etcd(tag string) string { return kubeRegistry + "etcd:" + tag }

// EtcdFloor is what etcd demands of every member before any moves to the next minor, and kubeadm does not enforce.
type EtcdFloor struct {
	// Minimum is the oldest patch that qualifies, and Tag the one that the installer brings.
	Minimum, Tag string
}

// EtcdFloor gives the floor that an upgrade to this release from the minor before has to cross, if there is one.
func (r Release) EtcdFloor() (EtcdFloor, bool) {
	floor, ok := map[int]EtcdFloor{34: {"3.5.32", etcd35}, 37: {"3.6.11", etcd36}}[Minor(r.Kubernetes)]
	return floor, ok
}

// System says whether ref is, in any version, an image that the installer itself brings to hosts.
func System(ref string) bool {
	for _, own := range append(Release{}.ControlPlane(), Release{}.Proxy(), Release{}.Pause(), Release{}.CoreDNS(), Flannel(), Enforcer(), VIPImage()) {
		if strings.TrimSuffix(ref, Tag(ref)) == strings.TrimSuffix(own, Tag(own)) {
			return true
		}
	}
	return false
}

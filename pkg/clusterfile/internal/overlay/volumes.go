package overlay

import (
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

func mountPath(volume *tree.Node) string { return path.Clean(volume.Get("mountPath").Value()) }

// kubeadmsVolume gives the name under which kubeadm itself mounts a path into a component, or "".
func kubeadmsVolume(component, mount string) string {
	switch {
	case component == "scheduler" && mount == "/etc/kubernetes/scheduler.conf",
		component == "controllerManager" && mount == "/etc/kubernetes/controller-manager.conf":
		return "kubeconfig"
	case component == "scheduler":
		return ""
	}
	switch mount {
	case "/etc/kubernetes/pki":
		return "k8s-certs"
	case "/etc/ssl/certs":
		return "ca-certs"
	case "/etc/pki/ca-trust", "/etc/pki/tls/certs", "/etc/ca-certificates", "/usr/share/ca-certificates", "/usr/local/share/ca-certificates":
		return strings.ReplaceAll(mount[1:], "/", "-")
	}
	return ""
}

// replaceKubeadmsVolumes gives a volume at one of kubeadm's own paths kubeadm's name for it. kubeadm replaces its
// volumes only by name, and kubelet refuses a pod with two at one path.
func replaceKubeadmsVolumes(cluster *tree.Node) {
	for _, component := range components() {
		for _, volume := range cluster.Get(component, "extraVolumes").Items() {
			if name := kubeadmsVolume(component, mountPath(volume)); name != "" && volume.Get("name") != nil {
				volume.Get("name").Text = name
			}
		}
	}
}

func components() []string { return []string{"apiServer", "controllerManager", "scheduler"} }

// volumes finds what would make kubelet refuse a component's pod.
func (r review) volumes(list *tree.Node) {
	lines := map[string]int{}
	for _, volume := range list.Items() {
		if name := volume.Get("name"); len(validation.IsDNS1123Label(name.Value())) > 0 {
			r.Fault(name, "a volume's name may have up to 63 small letters, digits and dashes")
		}
		if line, twice := lines[mountPath(volume)]; twice {
			r.Fault(volume, "%s is also mounted on line %d; keep one of them", tree.Clip(mountPath(volume)), line)
		}
		lines[mountPath(volume)] = volume.Line
	}
}

package adopt

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/render"
)

const manifests = render.Kubernetes + "manifests/"

// manifest is a static pod with at least one container.
type manifest struct{ corev1.Pod }

func manifestPath(program render.Program) string { return manifests + string(program) + ".yaml" }

func (h *Host) manifest(file string) (m manifest, err error) {
	if h.Files[file] == nil {
		return m, fmt.Errorf("it has no %s", file)
	}
	if err = yaml.Unmarshal(h.Files[file], &m.Pod); err == nil && len(m.Spec.Containers) == 0 {
		err = errors.New("it has no container")
	}
	if err != nil {
		return manifest{}, fmt.Errorf("cannot read its %s: %w", file, err)
	}
	return m, nil
}

// staticPods lists the files that kubelet reads, whatever their endings.
func (h *Host) staticPods() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(h.Files)), func(file string) bool { return !strings.HasPrefix(file, manifests) })
}

func (m manifest) container() corev1.Container { return m.Spec.Containers[0] }

// tag is that of its image, also beside a digest.
func (m manifest) tag() string {
	name, _, _ := strings.Cut(m.container().Image, "@")
	return artifacts.Tag(name)
}

func (m manifest) words() []string { return slices.Concat(m.container().Command, m.container().Args) }

func (m manifest) flags() flags { return parseFlags(m.words()) }

// volume is an entry of kubeadm's extraVolumes.
type volume struct {
	Name      string `json:"name"`
	HostPath  string `json:"hostPath"`
	MountPath string `json:"mountPath"`
	ReadOnly  bool   `json:"readOnly,omitempty"`
	PathType  string `json:"pathType,omitempty"`
}

// volumes lists the mounted ones. One that kubeadm cannot make has no HostPath.
func (m manifest) volumes() (all []volume) {
	for _, mount := range m.container().VolumeMounts {
		v := volume{Name: mount.Name, MountPath: path.Clean(mount.MountPath), ReadOnly: mount.ReadOnly}
		for _, source := range m.Spec.Volumes {
			if source.Name != mount.Name || source.HostPath == nil || mount.SubPath != "" {
				continue
			}
			v.HostPath = path.Clean(source.HostPath.Path)
			if source.HostPath.Type != nil {
				v.PathType = string(*source.HostPath.Type)
			}
		}
		all = append(all, v)
	}
	slices.SortFunc(all, func(a, b volume) int { return strings.Compare(a.MountPath, b.MountPath) })
	return all
}

func (v volume) holds(file string) bool {
	return strings.HasPrefix(path.Clean(file)+"/", v.MountPath+"/")
}

// onHost gives the place of a file that the pod sees, or "" if no volume brings it.
func (m manifest) onHost(file string) (found string) {
	for _, v := range m.volumes() {
		if v.holds(file) && v.HostPath != "" {
			found = path.Join(v.HostPath, strings.TrimPrefix(path.Clean(file), v.MountPath))
		}
	}
	return found
}

// isStock says that kubeadm mounts it by itself.
func (v volume) isStock() bool {
	return v.HostPath == v.MountPath && slices.Contains([]string{
		"/etc/ssl/certs", "/etc/ca-certificates", "/etc/pki", "/etc/pki/ca-trust", "/etc/pki/tls/certs", "/usr/share/ca-certificates",
		"/usr/local/share/ca-certificates", "/usr/libexec/kubernetes/kubelet-plugins/volume/exec",
		pkiDir, pkiDir + "/etcd", render.Kubernetes + "controller-manager.conf", render.Kubernetes + "scheduler.conf",
	}, v.HostPath)
}

// edits names what differs from kubeadm's manifest in ways that its settings cannot say.
func (m manifest) edits(program render.Program) (names []string) {
	pod := m.DeepCopy()
	c := &pod.Spec.Containers[0]
	if words := m.words(); len(words) == 0 || path.Base(words[0]) != string(program) {
		names = append(names, "command")
	}
	if !hasStockResources(program, c.Resources) {
		names = append(names, "resources")
	}
	if p := c.LivenessProbe; p == nil || p.FailureThreshold != 8 || p.TimeoutSeconds != 15 || p.PeriodSeconds != 10 && p.PeriodSeconds != 0 {
		names = append(names, "livenessProbe")
	}
	if len(pod.Spec.Containers) > 1 {
		names = append(names, "further containers")
	}
	for _, v := range m.volumes() {
		if v.HostPath == "" {
			names = append(names, "the volume "+v.Name)
		}
	}
	for _, key := range slices.Concat(slices.Sorted(maps.Keys(pod.Labels)), slices.Sorted(maps.Keys(pod.Annotations))) {
		if key != "component" && key != "tier" && !strings.HasPrefix(key, "kubeadm.kubernetes.io/") {
			names = append(names, "the label or annotation "+key)
		}
	}
	if s := pod.Spec.SecurityContext; s != nil && s.SeccompProfile != nil && s.SeccompProfile.Type == corev1.SeccompProfileTypeRuntimeDefault {
		s.SeccompProfile = nil
	}
	return slices.Concat(names,
		otherFields(*c, "name image imagePullPolicy command args env volumeMounts ports resources livenessProbe readinessProbe startupProbe"),
		otherFields(pod.Spec, "containers hostNetwork priority priorityClassName volumes"))
}

func hasStockResources(program render.Program, r corev1.ResourceRequirements) bool {
	stock := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m")}
	switch program {
	case render.APIServer:
		stock[corev1.ResourceCPU] = resource.MustParse("250m")
	case render.ControllerManager:
		stock[corev1.ResourceCPU] = resource.MustParse("200m")
	case render.Etcd:
		stock[corev1.ResourceMemory] = resource.MustParse("100Mi")
	}
	return len(r.Limits) == 0 && maps.EqualFunc(r.Requests, stock, resource.Quantity.Equal)
}

// otherFields names those that are set, apart from the known ones.
func otherFields[T corev1.Container | corev1.PodSpec](value T, known string) []string {
	var fields map[string]json.RawMessage
	text, _ := json.Marshal(value)    // It was read from YAML,
	_ = json.Unmarshal(text, &fields) // and is an object.
	return slices.DeleteFunc(slices.Sorted(maps.Keys(fields)), func(name string) bool {
		return slices.Contains(strings.Fields(known), name) || string(fields[name]) == "{}"
	})
}

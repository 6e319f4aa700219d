package render

import (
	"path"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/lists"
)

// reference is a setting that names a file to read, by its path in the program's pod.
type reference struct{ by, path string }

// references lists those of the user's flags and documents.
func (ps Programs) references(program Program) (found []reference) {
	for _, arg := range ps.cluster.components[program].ExtraArgs {
		name := strings.ReplaceAll(arg.Name, "_", "-")
		reads := slices.ContainsFunc([]string{"file", "config", "-certificate", "-certificate-authority", "-client-key"}, func(end string) bool {
			return strings.HasSuffix(name, end)
		})
		if reads && !strings.HasPrefix(name, "log") {
			found = append(found, reference{"the flag " + arg.Name, arg.Value})
		}
	}
	return lists.Filter(append(found, ps.cluster.Documents.references(program)...), func(r reference) bool { return path.IsAbs(r.path) })
}

// NamedFile is a file that the user's settings have a program of the control plane read.
type NamedFile struct {
	Program Program
	// By is the flag or the field that names it, as Path.
	By, Path string
	// OnHost is where a master has it. It is empty if no volume brings it into the program's pod.
	OnHost string
}

// NamedFiles lists them all, but for those that every pod has.
func (ps Programs) NamedFiles() (files []NamedFile) {
	for _, program := range []Program{Etcd, APIServer, ControllerManager, Scheduler} {
		for _, r := range ps.references(program) {
			if !withinAny(r.path, "/dev", "/proc") {
				files = append(files, NamedFile{program, r.by, r.path, ps.onHost(program, r.path)})
			}
		}
	}
	return files
}

// onHost follows the deepest mount that holds the file. Of two at one path, that is the user's.
func (ps Programs) onHost(program Program, file string) (found string) {
	deepest := -1
	follow := func(hostPath, mountPath string) {
		if rest, inside := within(file, mountPath); inside && len(path.Clean(mountPath)) >= deepest {
			found, deepest = path.Join(hostPath, rest), len(path.Clean(mountPath))
		}
	}
	for _, same := range ps.mounts(program) {
		follow(same, same)
	}
	for _, volume := range ps.cluster.components[program].ExtraVolumes {
		follow(volume.HostPath, volume.MountPath)
	}
	return found
}

// mounts lists what kubeadm and the installer mount in a program's pod, each at its own path.
func (ps Programs) mounts(program Program) []string {
	trusted := []string{
		Kubernetes + "pki", "/etc/ssl/certs", "/etc/pki/ca-trust", "/etc/pki/tls/certs",
		"/etc/ca-certificates", "/usr/share/ca-certificates", "/usr/local/share/ca-certificates",
	}
	return map[Program][]string{
		Etcd:              {Kubernetes + "pki/etcd", ps.cluster.Spec.DataDirs.Etcd},
		APIServer:         append([]string{AuditPolicyPath, "/var/log/kubernetes"}, trusted...),
		ControllerManager: append([]string{Kubernetes + "controller-manager.conf"}, trusted...),
		Scheduler:         {Kubernetes + "scheduler.conf"},
	}[program]
}

func withinAny(file string, folders ...string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { _, inside := within(file, folder); return inside })
}

// ControlPlaneInputs lists the paths on a master of the settings' Documents and NamedFiles, for the probe.
// It lists none for settings that cannot be rendered, which planning reports.
func ControlPlaneInputs(settings *clusterfile.Cluster) (paths []string) {
	c := &Cluster{Spec: settings.Spec, settings: settings}
	c.components, _ = c.readComponents()
	c.Documents, _ = readDocuments(settings, c.components)
	for _, d := range c.Documents {
		paths = append(paths, d.Path)
	}
	for _, f := range c.Programs().NamedFiles() {
		// The probe passes over such paths, and kubelet makes its own files late.
		if f.OnHost != "" && !strings.ContainsAny(f.OnHost, " \t\n\\") && !withinAny(f.OnHost, "/var/lib/kubelet") {
			paths = append(paths, f.OnHost)
		}
	}
	return paths
}

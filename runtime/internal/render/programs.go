package render

import (
	"cmp"
	"net"
	"net/netip"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/lists"
)

// Program is kubelet or one of the system's pods, by the name that its logs go under.
type Program string

// The programs.
const (
	Etcd              Program = "etcd"
	APIServer         Program = "kube-apiserver"
	ControllerManager Program = "kube-controller-manager"
	Scheduler         Program = "kube-scheduler"
	KubeletProgram    Program = "kubelet"
	VIPProgram        Program = "installer-vip"
	ProxyProgram      Program = "kube-proxy"
	FlannelProgram    Program = "kube-flannel-ds"
	DNSProgram        Program = "coredns"
)

// component is what the user's ClusterConfiguration adds to one program of the control plane.
type component struct {
	ExtraArgs    []variable
	ExtraVolumes []struct{ HostPath, MountPath string }
}

func (c *Cluster) readComponents() (map[Program]component, error) {
	var config struct {
		APIServer, ControllerManager, Scheduler component
		Etcd                                    struct{ Local component }
	}
	merged, err := c.settings.Merge([]byte("kind: ClusterConfiguration"))
	if err == nil {
		err = yaml.Unmarshal(merged, &config)
	}
	return map[Program]component{
		Etcd: config.Etcd.Local, APIServer: config.APIServer, ControllerManager: config.ControllerManager, Scheduler: config.Scheduler,
	}, err
}

func (c component) flag(name string) (value string) {
	for _, arg := range c.ExtraArgs {
		if strings.ReplaceAll(arg.Name, "_", "-") == name {
			value = arg.Value
		}
	}
	return value
}

// within gives the rest of a path that is the folder or lies below it.
func within(file, folder string) (string, bool) {
	rest, inside := strings.CutPrefix(path.Clean(file)+"/", strings.TrimSuffix(path.Clean(folder), "/")+"/")
	return rest, inside && folder != ""
}

// Programs tells what the control plane's programs read, and where they listen.
type Programs struct{ cluster *Cluster }

// Programs gives the cluster's.
func (c *Cluster) Programs() Programs { return Programs{c} }

// SystemPods lists those that a node runs without a pod network.
func (ps Programs) SystemPods(master bool) []Program {
	pods := []Program{VIPProgram}
	if master {
		pods = lists.Map(ps.cluster.StaticPods(), func(manifest string) Program { return Program(strings.TrimSuffix(path.Base(manifest), ".yaml")) })
	}
	if ps.cluster.Spec.Network.ProxyMode != clusterfile.NoProxy {
		pods = append(pods, ProxyProgram)
	}
	return append(pods, ps.cluster.PodNetwork().Programs()...)
}

// Readers lists the programs of the control plane that read a master's file only as they start.
func (ps Programs) Readers(file string) (readers []Program) {
	for _, d := range ps.cluster.Documents {
		if d.Path == file {
			return []Program{d.Program}
		}
	}
	switch name, inKubernetes := strings.CutPrefix(file, Kubernetes); {
	case !inKubernetes:
	case slices.Contains(ControlPlane(), file):
		return []Program{Program(strings.TrimSuffix(path.Base(file), ".yaml"))}
	case name == "scheduler.conf":
		return []Program{Scheduler}
	case name == "controller-manager.conf", name == "pki/ca.key":
		return []Program{ControllerManager}
	case name == "pki/ca.crt", name == "pki/front-proxy-ca.crt", name == "pki/sa.key":
		return []Program{APIServer, ControllerManager}
	case name == "pki/etcd/ca.crt":
		return ps.cluster.etcd().caReaders
	case name == "pki/sa.pub", file == EncryptionPath, file == AuditPolicyPath:
		return []Program{APIServer}
	case slices.Contains(SharedSecrets(), file), slices.Contains(MasterSecrets(), file):
		return nil // Nothing that runs reads the other CA keys, and certificates are read again when they change.
	}
	for _, program := range []Program{APIServer, ControllerManager, Scheduler} {
		// One file in the API server's folder of keys may name another there.
		_, mounted := within(file, Kubernetes+"pki")
		mounted = mounted && program == APIServer || slices.Contains(ps.FlagFiles(program), file)
		for _, volume := range ps.cluster.components[program].ExtraVolumes {
			_, inside := within(file, volume.HostPath)
			mounted = mounted || inside
		}
		if mounted {
			readers = append(readers, program)
		}
	}
	return readers
}

// FlagFiles lists the files on a master that a program's flags and documents name, apart from those that it writes.
func (ps Programs) FlagFiles(program Program) (files []string) {
	for _, f := range ps.NamedFiles() {
		if f.Program == program && f.OnHost != "" {
			files = append(files, f.OnHost)
		}
	}
	return files
}

// Listener is where a master's controller manager or scheduler answers, or "" if its flags leave it no port.
func (ps Programs) Listener(program Program) string {
	settings := ps.cluster.components[program]
	return ListenerOf(program, settings.flag("bind-address"), settings.flag("secure-port"))
}

// ListenerOf is Listener for the values of those two flags. It is "" for any other program.
func ListenerOf(program Program, address, port string) string {
	usual := map[Program]string{ControllerManager: "10257", Scheduler: "10259"}[program]
	if usual == "" || port == "0" {
		return ""
	}
	if ip, err := netip.ParseAddr(address); err != nil || ip.IsUnspecified() {
		address = "127.0.0.1"
	}
	return net.JoinHostPort(address, cmp.Or(port, usual))
}

// ElectsAsUsual says whether the controller managers, or the schedulers, compete for the Lease of their usual name.
// A scheduler with a file of settings takes that from the file.
func (ps Programs) ElectsAsUsual(program Program) bool {
	settings := ps.cluster.components[program]
	return settings.flag("leader-elect") != "false" &&
		settings.flag("leader-elect-resource-name")+settings.flag("leader-elect-resource-namespace")+settings.flag("config") == "" &&
		(program != Scheduler || ps.cluster.Documents.electsAsUsual())
}

// PodTrafficCheck names the checks from inside pods in spec.preflight.ignore, for clusters whose policies forbid them.
const PodTrafficCheck = "pod-traffic"

// KubeletPortCheck names the check that API servers reach each kubelet, for sites whose firewall forbids that.
const KubeletPortCheck = "kubelet-port"

// Networked says whether nodes and DNS can be expected to work once the add-ons are in.
func (c *Cluster) Networked() bool {
	return c.PodNetwork().Managed() || c.Spec.Network.Existing || slices.ContainsFunc(c.Spec.Addons, func(a clusterfile.Addon) bool { return a.PodNetwork })
}

// ChecksPods says whether pods are to be tried.
func (c *Cluster) ChecksPods() bool {
	return c.Networked() && !slices.Contains(c.Spec.Preflight.Ignore, PodTrafficCheck)
}

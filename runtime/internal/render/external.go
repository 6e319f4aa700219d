package render

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/lists"
)

// What the API servers show to an external etcd lies apart from the PKI that the installer issues and renews.
const (
	ExternalEtcdCA   = Kubernetes + "pki/external-etcd/ca.crt"
	ExternalEtcdCert = Kubernetes + "pki/external-etcd/client.crt"
	ExternalEtcdKey  = Kubernetes + "pki/external-etcd/client.key"
)

// APIManifest is the first static pod that a master gets if etcd is external.
const APIManifest = Kubernetes + "manifests/kube-apiserver.yaml"

// ExternalEtcd says whether the masters run no etcd.
func (c *Cluster) ExternalEtcd() bool { return c.Spec.Etcd.External.Enabled() }

// EtcdLayout is all that differs on a master between its own etcd and an external one.
type EtcdLayout struct {
	// DataDirs is empty for an external etcd. That may run on a master, and its folder is then not the installer's.
	DataDirs []string
	// Ports are those at which the masters reach each other's etcd, and LocalPorts the others that it listens on.
	Ports, LocalPorts []int
	// caReaders read the CA of the masters' own etcd.
	caReaders []Program
	// unneeded names the component, manifest and image that a master does without.
	unneeded []string
	// client stands in for the files that only the operator's machine or a master has.
	client []File
}

// EtcdLayoutOf needs only the spec, so that hosts can be checked while the kubeadm documents are wrong.
func EtcdLayoutOf(spec clusterfile.Spec) EtcdLayout {
	e := spec.Etcd.External
	if !e.Enabled() {
		return EtcdLayout{DataDirs: []string{spec.DataDirs.Etcd}, Ports: []int{2379, 2380}, LocalPorts: []int{2381}, caReaders: []Program{Etcd, APIServer}}
	}
	copied := func(source string) []byte { return []byte("a copy of " + source + "\n") }
	return EtcdLayout{
		unneeded: []string{string(EtcdComponent), EtcdManifest, artifacts.Etcd("")},
		client:   EtcdClientFiles(copied(e.CAFile), copied(e.CertFile), copied(e.KeyFile)),
	}
}

func (c *Cluster) etcd() EtcdLayout { return EtcdLayoutOf(c.Spec) }

// lacks takes an image with any tag.
func (l EtcdLayout) lacks(name string) bool {
	return slices.ContainsFunc(l.unneeded, func(start string) bool { return strings.HasPrefix(name, start) })
}

// EtcdClientPaths lists the files with which a master reaches an external etcd, if there is one.
func (c *Cluster) EtcdClientPaths() []string {
	return lists.Map(c.etcd().client, func(f File) string { return f.Path })
}

// StaticPods is that part of ControlPlane which this cluster's masters run.
func (c *Cluster) StaticPods() []string { return slices.DeleteFunc(ControlPlane(), c.etcd().lacks) }

func (c *Cluster) controlPlaneImages() []string {
	return slices.DeleteFunc(c.Release.ControlPlane(), c.etcd().lacks)
}

// EtcdDir is empty if etcd is external.
func (c *Cluster) EtcdDir() string { return cmp.Or(c.etcd().DataDirs...) }

// EtcdPrefix is what the API servers start each of their keys with. It ends with a slash.
func (c *Cluster) EtcdPrefix() (string, error) {
	var config struct {
		APIServer struct {
			ExtraArgs []variable `json:"extraArgs"`
		} `json:"apiServer"`
	}
	merged, err := c.settings.Merge([]byte("kind: ClusterConfiguration"))
	if err == nil {
		err = yaml.Unmarshal(merged, &config)
	}
	prefix := "/registry"
	for _, arg := range config.APIServer.ExtraArgs {
		if strings.ReplaceAll(arg.Name, "_", "-") == "etcd-prefix" {
			prefix = arg.Value
		}
	}
	return strings.TrimSuffix(path.Join("/", prefix), "/") + "/", err
}

// EtcdClientFiles gives PEM text its paths and modes on a master.
func EtcdClientFiles(ca, cert, key []byte) []File {
	return []File{{ExternalEtcdCA, 0o644, ca}, {ExternalEtcdCert, 0o644, cert}, {ExternalEtcdKey, 0o600, key}}
}

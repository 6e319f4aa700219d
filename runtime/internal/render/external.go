package render

import (
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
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

// EtcdClientPaths lists the files with which a master reaches an external etcd, if there is one.
func (c *Cluster) EtcdClientPaths() []string {
	if !c.ExternalEtcd() {
		return nil
	}
	return []string{ExternalEtcdCA, ExternalEtcdCert, ExternalEtcdKey}
}

// StaticPods is that part of ControlPlane which this cluster's masters run.
func (c *Cluster) StaticPods() []string {
	return slices.DeleteFunc(ControlPlane(), func(path string) bool { return c.ExternalEtcd() && path == EtcdManifest })
}

func (c *Cluster) controlPlaneImages() []string {
	return slices.DeleteFunc(c.Release.ControlPlane(), func(ref string) bool {
		return c.ExternalEtcd() && strings.HasSuffix(ref, "/etcd:"+c.Release.EtcdTag)
	})
}

// EtcdDir is empty if etcd is external. That etcd may run on a master, and its folder is then not the installer's.
func (c *Cluster) EtcdDir() string {
	if c.ExternalEtcd() {
		return ""
	}
	return c.Spec.DataDirs.Etcd
}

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

// etcdClientPreview stands in for files that only the operator's machine or a master has.
func (c *Cluster) etcdClientPreview() []File {
	if !c.ExternalEtcd() {
		return nil
	}
	e := c.Spec.Etcd.External
	copied := func(source string) []byte { return []byte("a copy of " + source + "\n") }
	return EtcdClientFiles(copied(e.CAFile), copied(e.CertFile), copied(e.KeyFile))
}

// EtcdClientFiles gives PEM text its paths and modes on a master.
func EtcdClientFiles(ca, cert, key []byte) []File {
	return []File{{ExternalEtcdCA, 0o644, ca}, {ExternalEtcdCert, 0o644, cert}, {ExternalEtcdKey, 0o600, key}}
}

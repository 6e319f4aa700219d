package clusterfile

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/installer/installer/pkg/clusterfile/internal/overlay"
	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

// Marshal returns a complete native Clusterfile without secrets: a literal becomes {prompt: true}, and
// logins in URLs and passwords in containerd's configuration are left out. The further documents are written whole,
// since a cluster cannot be rebuilt without them. Equal clusters give equal bytes.
func (c *Cluster) Marshal() ([]byte, error) {
	return c.write(c.document(prompted))
}

// document returns the Cluster document, with replace standing in for each literal secret.
func (c *Cluster) document(replace func(string, Secret) Secret) *tree.Node {
	return c.documentOf(c.Spec.withoutEmbeddedSecrets(false), replace)
}

func (c *Cluster) documentOf(s Spec, replace func(string, Secret) Secret) *tree.Node {
	s.SSH = s.SSH.withSecrets(replace).given()
	s.Registry = s.Registry.withSecrets(replace)
	own := func(hosts []Host) []Host {
		hosts = slices.Clone(hosts)
		for i := range hosts {
			hosts[i].SSH = hosts[i].SSH.withSecrets(replace).without(s.SSH)
		}
		return hosts
	}
	s.Masters, s.Nodes = own(s.Masters), own(s.Nodes)
	return encode(Cluster{APIVersion: apiVersion, Kind: clusterKind, Metadata: c.Metadata, Spec: s})
}

// write adds the overlays, and makes sure that the result can be read again.
func (c *Cluster) write(doc *tree.Node) ([]byte, error) {
	b := bytes.NewBufferString(doc.Block(""))
	for _, kind := range furtherKinds() {
		if text, ok := c.overlays[kind]; ok {
			b.WriteString("---\n" + text)
		}
	}
	if _, err := parse(b.Bytes(), "", ""); err != nil {
		return nil, fmt.Errorf("the cluster does not make a valid Clusterfile:\n%w", err)
	}
	return b.Bytes(), nil
}

// Merge returns base, one YAML or JSON document with a kind, as YAML with the file's document of that
// kind merged over it.
func (c *Cluster) Merge(base []byte) ([]byte, error) {
	merged, err := overlay.Merge(base, c.overlays)
	if err != nil {
		return nil, fmt.Errorf("cannot merge the Clusterfile's kubeadm documents: %w", err)
	}
	return merged, nil
}

package clusterfile

import (
	"fmt"
	"io"
	"reflect"
	"slices"

	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

// Convert returns a short native file for any file that Parse reads. Literal secrets become references to
// environment variables, which the warnings name.
func Convert(r io.Reader, name, dir string) (native []byte, warnings []string, err error) {
	c, err := Parse(r, name, dir)
	if err != nil {
		return nil, nil, err
	}
	warnings = c.Warnings
	warn := func(message string) { warnings = append(warnings, Fault{File: name, Message: message}.String()) }
	type use struct {
		name   string
		secret Secret
	}
	references, counts := map[use]Secret{}, map[string]int{}
	doc := c.document(func(name string, literal Secret) Secret {
		if references[use{name, literal}].IsZero() {
			variable := name
			counts[name]++
			if counts[name] > 1 {
				variable = fmt.Sprintf("%s_%d", name, counts[name])
			}
			references[use{name, literal}] = Secret{Env: variable}
			warn("a password was left out; export it as " + variable + " before you use the new file")
		}
		return references[use{name, literal}]
	})
	if !reflect.DeepEqual(c.Spec, c.Spec.withoutEmbeddedSecrets(false)) {
		warn("logins in URLs and passwords in containerd.config were left out; write them into the new file")
	}
	dropDefaults(doc.Get("spec"), c.Spec)
	native, err = c.write(doc)
	return native, warnings, err
}

// dropDefaults removes from spec, the encoding of s, what a native file need not say.
func dropDefaults(spec *tree.Node, s Spec) {
	d := decoder{at: map[any]*tree.Node{}, cluster: Cluster{Spec: Spec{Masters: s.Masters}}}
	d.defaults()
	// The subnets' defaults depend on each other, and the VIP's on them, so they go or stay together.
	network := &d.cluster.Spec.Network
	if !slices.Equal(network.PodSubnet, s.Network.PodSubnet) || !slices.Equal(network.ServiceSubnet, s.Network.ServiceSubnet) {
		network.ServiceSubnet, d.at[&network.ServiceSubnet] = s.Network.ServiceSubnet, spec
		d.defaults()
		network.PodSubnet, network.ServiceSubnet = nil, nil
	}
	if s.Etcd.Backup == defaultBackup() {
		spec.Take("etcd")
	}
	if s.Hardening == d.cluster.Spec.Hardening {
		spec.Take("hardening")
	}
	d.cluster.Spec.Masters, d.cluster.Spec.SSH.HostKeys = nil, AcceptNew
	for _, section := range encode(d.cluster.Spec).Kids {
		for _, value := range section.Kids {
			if spec.Get(section.Key, value.Key).Value() == value.Text {
				spec.Take(section.Key, value.Key)
			}
		}
		if spec.Get(section.Key).Zero() {
			spec.Take(section.Key)
		}
	}
}

package clusterfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile/internal/overlay"
	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

// Marshal returns a complete native Clusterfile without secrets: a literal becomes {prompt: true}, and
// passwords in URLs and in containerd's configuration are left out. Equal clusters give equal bytes.
func (c *Cluster) Marshal() ([]byte, error) {
	return c.write(c.document(prompted))
}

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
			if counts[name]++; counts[name] > 1 {
				variable = fmt.Sprintf("%s_%d", name, counts[name])
			}
			references[use{name, literal}] = Secret{Env: variable}
			warn("a password was left out; export it as " + variable + " before you use the new file")
		}
		return references[use{name, literal}]
	})
	if !reflect.DeepEqual(c.Spec, c.Spec.withoutEmbeddedSecrets(false)) {
		warn("passwords in URLs and in containerd.config were left out; write them into the new file")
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

// document returns the Cluster document, with replace standing in for each literal secret.
func (c *Cluster) document(replace func(string, Secret) Secret) *tree.Node {
	s := c.Spec.withoutEmbeddedSecrets(false)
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
	for _, kind := range overlay.Kinds() {
		if text, ok := c.overlays[kind]; ok {
			b.WriteString("---\n" + text)
		}
	}
	if _, err := parse(b.Bytes(), "", ""); err != nil {
		return nil, fmt.Errorf("the cluster does not make a valid Clusterfile:\n%w", err)
	}
	return b.Bytes(), nil
}

func encode[T Cluster | Spec | Host | SSH](value T) *tree.Node {
	return encodeValue(reflect.ValueOf(value))
}

// encodeValue is the reverse of decode. It returns nil for what is empty, and never writes a literal secret.
func encodeValue(v reflect.Value) *tree.Node {
	if v.IsZero() {
		return nil
	}
	n := &tree.Node{Kind: tree.Map}
	switch value := v.Interface().(type) {
	case []Host:
		n = encodeHosts(value)
	case *Bastion:
		return encodeValue(v.Elem())
	case bool, uint16:
		return &tree.Node{Kind: tree.Bare, Text: fmt.Sprint(value)}
	case map[string]string:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			n.Put(key, tree.Str(value[key]))
		}
	case Secret:
		encodeFields(n, v)
	case fmt.Stringer:
		return tree.Str(value.String())
	default:
		switch v.Kind() {
		case reflect.Struct:
			encodeFields(n, v)
		case reflect.Slice:
			n.Kind = tree.List
			for _, item := range v.Seq2() {
				if kid := encodeValue(item); kid != nil {
					n.Kids = append(n.Kids, kid)
				}
			}
		default:
			return tree.Str(v.String())
		}
	}
	if len(n.Kids) == 0 {
		return nil
	}
	return n
}

func encodeFields(n *tree.Node, v reflect.Value) {
	for _, f := range fieldsOf(v) {
		n.Put(f.name, encodeValue(f.value))
	}
}

// encodeHosts writes each host as briefly as its settings allow.
func encodeHosts(hosts []Host) *tree.Node {
	list := &tree.Node{Kind: tree.List}
	for h := range runs(hosts, sameSettings) {
		h.Address, h.SSH.Port = h.hostPort(h.SSH.Port), 0
		entry := encode(h)
		if entry == nil || len(entry.Kids) == 1 {
			entry = tree.Str(h.Address)
		}
		list.Kids = append(list.Kids, entry)
	}
	return list
}

func sameSettings(a, b Host) bool {
	a.Address = b.Address
	return reflect.DeepEqual(a, b)
}

// Starter returns the short, commented file of a new cluster. A literal secret becomes {prompt: true}.
func Starter(name string, v Version, masters, nodes []Host, ssh SSH) ([]byte, error) {
	c := Cluster{Metadata: Metadata{name}, Spec: Spec{Kubernetes: v, SSH: ssh, Masters: masters, Nodes: nodes}}
	doc := c.document(prompted)
	var b strings.Builder
	b.WriteString("# Test the hosts with `installer check`, then build the cluster with `installer apply`.\n")
	fmt.Fprintf(&b, "apiVersion: %s\nkind: Cluster\nmetadata:\n  name: %s\nspec:\n  kubernetes: %s\n", apiVersion, tree.Quote(name), v)
	for _, section := range []struct{ key, comment, example string }{
		{"ssh", "Any user but root means sudo. What is not set here comes from ~/.ssh/config and the agent.",
			"  # ssh:\n  #   user: ops\n  #   keyFile: ~/.ssh/id_ed25519\n  #   password: {env: SSH_PASSWORD}\n"},
		{"masters", "One master, or three to survive the loss of one.", ""},
		{"nodes", "Workers. With none, the masters take pods.", "  nodes:\n"},
	} {
		b.WriteString("\n  # " + section.comment + "\n")
		if n := doc.Get("spec", section.key); n != nil {
			b.WriteString("  " + section.key + ":\n" + n.Block("    "))
		} else {
			b.WriteString(section.example)
		}
	}
	b.WriteString("\n  # The subnets must not overlap the hosts' networks, and cannot change later.\n")
	d := decoder{cluster: c}
	d.defaultSubnets()
	fmt.Fprintf(&b, "  # network:\n  #   podSubnet: %s\n  #   serviceSubnet: %s\n", d.cluster.Spec.Network.PodSubnet, d.cluster.Spec.Network.ServiceSubnet)
	if _, err := parse([]byte(b.String()), "", ""); err != nil {
		return nil, unplaced(err)
	}
	return []byte(b.String()), nil
}

// unplaced takes the lines out of the faults of a file that the user has not seen.
func unplaced(err error) error {
	faults, ok := errors.AsType[Faults](err)
	if !ok {
		return err
	}
	for i := range faults {
		faults[i].Line = 0
	}
	return faults
}

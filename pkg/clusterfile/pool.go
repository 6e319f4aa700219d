package clusterfile

import (
	"fmt"
	"maps"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/installer/installer/pkg/clusterfile/internal/overlay"
	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

// Pool holds the settings of a group of hosts. A host or a hook names it in its own pool field.
type Pool struct {
	Name       string            `json:"name" required:"true" check:"label" doc:"Names the pool for hosts, hooks and --pool."`
	Labels     map[string]string `json:"labels,omitempty" check:"labelValue" keys:"labelKey" doc:"Node labels. A host's own win."`
	Taints     []Taint           `json:"taints,omitempty" doc:"Node taints, as key=value:Effect. A host's own win."`
	Kubelet    KubeletFields     `json:"kubelet,omitzero" doc:"Fields of a KubeletConfiguration, merged over the shared document."`
	Containerd PoolContainerd    `json:"containerd,omitzero" doc:"The container runtime."`
}

// PoolContainerd is what a pool adds to spec.containerd.
type PoolContainerd struct {
	Config string `json:"config,omitempty" check:"toml" doc:"TOML that is merged over spec.containerd.config."`
}

// KubeletFields are some fields of a KubeletConfiguration, checked as those of a whole document are.
type KubeletFields struct {
	flow string // one line of YAML, with sorted keys
}

// MarshalJSON writes the fields as an object.
func (k KubeletFields) MarshalJSON() ([]byte, error) { return yaml.YAMLToJSON([]byte(k.flow)) }

// UnmarshalJSON reads what MarshalJSON wrote.
func (k *KubeletFields) UnmarshalJSON(data []byte) error {
	*k = KubeletFields{}
	if fields := (KubeletFields{string(data)}).node(); fields.Is(tree.Map) {
		k.flow = fields.Flow(false)
	} else if string(data) != "null" {
		return fmt.Errorf("a pool's kubelet settings must be an object, not %s", tree.Clip(string(data)))
	}
	return nil
}

func (k KubeletFields) node() *tree.Node {
	if docs, _ := tree.ReadExact(k.flow, new(tree.Report)); len(docs) == 1 {
		return docs[0]
	}
	return nil
}

// Pool finds a pool by its name. A host in no pool gets the zero value, which sets nothing.
func (s Spec) Pool(name string) (pool Pool, found bool) {
	if i := slices.IndexFunc(s.Pools, func(p Pool) bool { return p.Name == name }); i >= 0 {
		return s.Pools[i], true
	}
	return Pool{}, false
}

// CheckPool fails, and names the pools that there are, unless one has this name.
func (s Spec) CheckPool(name string) error {
	var names []string
	for _, p := range s.Pools {
		names = append(names, p.Name)
	}
	switch {
	case slices.Contains(names, name):
		return nil
	case names == nil:
		return fmt.Errorf("there is no pool %q; add it to spec.pools", tree.Clip(name))
	}
	return fmt.Errorf("there is no such pool in spec.pools: %s", tree.OneOf(name, names))
}

// checkPools finds the pools that are named and do not exist, and settings that cannot take effect.
func checkPools(d *decoder) {
	if len(d.Faults) > 0 {
		return // A pool that had a fault is missing, and would cause more.
	}
	s := d.cluster.Spec
	users := slices.Clone(d.given("spec.hooks").Items())
	for _, h := range d.listed {
		users = append(users, h.entry)
	}
	for _, user := range slices.Compact(users) {
		if name := user.Get("pool"); !name.Absent() && !d.Full() {
			if err := s.CheckPool(name.Value()); err != nil {
				d.Fault(name, "%v", err)
			}
		}
	}
	for i, p := range s.Pools {
		if s.Containerd.Existing && p.Containerd.Config != "" {
			d.Fault(d.given("spec.pools").Kids[i].Get("containerd", "config"),
				"cannot be applied, since containerd.existing leaves containerd's files alone; set it in the hosts' own containerd")
		}
	}
}

// Complete gives the host with the pool's labels and taints. Where both have a key, the host's own wins.
func (p Pool) Complete(h Host) Host {
	if len(p.Labels) > 0 {
		labels := maps.Clone(p.Labels)
		maps.Copy(labels, h.Labels)
		h.Labels = labels
	}
	own := h.Taints
	h.Taints = slices.Clone(own)
	for _, t := range p.Taints {
		if !slices.ContainsFunc(own, func(o Taint) bool { return o.Key == t.Key && o.Effect == t.Effect }) {
			h.Taints = append(h.Taints, t)
		}
	}
	return h
}

// Merge returns base, a KubeletConfiguration, as YAML with the fields merged over it. With no fields, base stays as it is.
func (k KubeletFields) Merge(base []byte) ([]byte, error) {
	fields := k.node()
	if fields == nil {
		return base, nil
	}
	return overlay.Merge(base, map[string]string{overlay.Kubelet: fields.Put("kind", tree.Str(overlay.Kubelet)).Block("")})
}

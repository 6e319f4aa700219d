package render

import (
	"encoding/json"
	"fmt"

	"github.com/pelletier/go-toml/v2"

	"github.com/installer/installer/pkg/clusterfile"
)

// Pool is what the settings come to on the hosts of one pool, or on those of none.
type Pool struct {
	clusterfile.Pool
	// Effective has the pool's fields over those of the shared KubeletConfiguration.
	Effective KubeletSettings

	hardening Hardening
}

// readPools gives each by its name. The empty name stands for the hosts in no pool.
func readPools(settings *clusterfile.Cluster, hardening Hardening) (map[string]Pool, error) {
	pools := map[string]Pool{}
	for _, p := range append([]clusterfile.Pool{{}}, settings.Spec.Pools...) {
		kubelet, err := ReadKubeletSettings(settings, p.Name)
		if err != nil {
			return nil, fmt.Errorf("the kubelet settings of pool %s: %w", p.Name, err)
		}
		pools[p.Name] = Pool{p, kubelet, hardening}
	}
	return pools, nil
}

// SwapOff is false if the user lets kubelet run with swap.
func (p Pool) SwapOff() bool { return p.Effective.FailSwapOn == nil || *p.Effective.FailSwapOn }

// Reserve is what a host of this size keeps from its pods, unless the user has chosen amounts.
func (p Pool) Reserve(s Size) Reserved {
	if p.Effective.reserves() {
		return Reserved{}
	}
	return p.hardening.Reserve(s)
}

// PullsInParallel says that the host's own file must switch serial pulls off. kubelet does that by itself for
// maxParallelImagePulls, but only before it reads that file.
func (p Pool) PullsInParallel() bool {
	return p.Name != "" && p.Effective.MaxParallelImagePulls > 1 && p.Effective.SerializeImagePulls == nil
}

// Pool is this host's.
func (v view) Pool() Pool { return v.Pools[v.Node.Pool] }

func poolPath(name string) string { return "pools[" + name + "]" }

// addPool makes the pool's settings part of a diff. No component's sum covers them, so a change reaches only its own hosts.
func (s values) addPool(p clusterfile.Pool) error {
	var fields, containerd table
	text, err := json.Marshal(p)
	if err == nil {
		err = json.Unmarshal(text, &fields)
	}
	if err == nil {
		err = toml.Unmarshal([]byte(p.Containerd.Config), &containerd)
	}
	if err != nil {
		return fmt.Errorf("pool %s: %w", p.Name, err)
	}
	delete(fields, "name")
	fields["containerd"] = containerd
	s.add(poolPath(p.Name), fields)
	return nil
}

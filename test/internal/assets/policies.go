package assets

import (
	"context"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

const (
	// policiesTag is what the installer asks for, and policiesModule the newest release that the module proxy has.
	policiesTag    = "v1.1.1"
	policiesModule = "v0.8.0"
)

func (c *Cache) networkPolicies(ctx context.Context) error {
	const path = "sigs.k8s.io/kube-network-policies"
	return c.shelveImage(ctx, "registry.k8s.io/networking/kube-network-policies:"+policiesTag, func(_ base, scratch string) (blueprint, error) {
		m, tree := module{dir: scratch}, scratch+"/tree"
		if err := m.require(path + "@" + policiesModule); err != nil {
			return blueprint{}, err
		}
		return blueprint{trees: []string{tree}, config: v1.Config{Cmd: []string{"/bin/netpol"}}}, m.build(ctx, tree+"/bin/netpol", path+"/cmd")
	})
}

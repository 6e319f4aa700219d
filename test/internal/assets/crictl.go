package assets

import "context"

const crictlVersion = "1.37.0"

func crictlRelease() release {
	const file = "github.com/kubernetes-sigs/cri-tools/releases/download/v" + crictlVersion + "/crictl-v" + crictlVersion + "-linux-amd64.tar.gz"
	return release{file, file + ".sha256", digestOnly}
}

func (c *Cache) crictl(ctx context.Context) error {
	return c.shelveRelease(ctx, "crictl-"+crictlVersion, crictlRelease(), func(file, scratch string) error {
		const path = "sigs.k8s.io/cri-tools"
		m := module{dir: scratch, stamps: []string{path + "/pkg/version.Version=v" + crictlVersion}}
		if err := m.require(path + "@v" + crictlVersion); err != nil {
			return err
		}
		if err := m.build(ctx, "tree/", path+"/cmd/crictl"); err != nil {
			return err
		}
		return archive(file, scratch+"/tree", "", nil)
	})
}

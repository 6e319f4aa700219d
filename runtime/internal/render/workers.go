package render

import (
	"slices"

	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// workerKind is all that a worker's files depend on, apart from those of ownFiles. Thousands of workers are of a few kinds.
type workerKind struct {
	pool, resolver     string
	reserved           Reserved
	traits             snapshot.Traits
	ipv6, masksKubeadm bool
}

type summedFile struct {
	data []byte
	sum  string
}

// ownFiles are those that hold a worker's name, addresses or interface.
func (v view) ownFiles() []File { return append(v.vipFiles(), v.hostEnv(), v.proxyEnv()) }

// worker takes the files of another of its kind, and renders only its own.
func (c *Cluster) worker(n Node) ([]Group, error) {
	groups, err := c.ofKind(n)
	groups, files := slices.Clone(groups), view{Cluster: c, Node: n}.ownFiles()
	for i := range groups {
		g := &groups[i]
		g.Files = slices.Clone(g.Files)
		for _, f := range files {
			if at := slices.IndexFunc(g.Files, func(other File) bool { return other.Path == f.Path }); at >= 0 {
				g.Files[at] = f
			}
		}
	}
	return groups, err
}

// ofKind gives the groups of some host that has the same paths as this one, and the same content outside ownFiles.
func (c *Cluster) ofKind(n Node) ([]Group, error) {
	if n.Master {
		return c.everyFile(n)
	}
	v := view{Cluster: c, Node: n}
	kind := workerKind{n.Pool, n.Resolver, v.Reserved(), n.Traits, v.IPv6(), n.MasksKubeadm}
	if groups, known := c.workers.Load(kind); known {
		return groups.([]Group), nil
	}
	groups, err := c.everyFile(n)
	if err != nil {
		return nil, err
	}
	for i, g := range groups {
		groups[i].summed = map[string]summedFile{}
		for _, f := range g.Files {
			groups[i].summed[f.Path] = summedFile{f.Data, checksum.Of(f.Data)}
		}
	}
	c.workers.Store(kind, groups)
	return groups, nil
}

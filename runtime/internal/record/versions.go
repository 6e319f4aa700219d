package record

import "github.com/installer/installer/pkg/clusterfile"

// Runs gives the versions of containerd, runc, etcd and the local registry that a cluster of this release was last brought to.
// A record of format 1 names none, also after it is saved in a later one: they were fixed then, to these.
func (c *Cluster) Runs(kubernetes clusterfile.Version) map[string]string {
	if len(c.Versions) > 0 {
		return c.Versions
	}
	versions := map[string]string{"containerd": "2.3.7", "runc": "1.4.4", "registry": "2.8.3"}
	for _, row := range []struct {
		minor, fromPatch int
		etcd             string
	}{{33, 0, "3.5.21-0"}, {33, 6, "3.5.24-0"}, {34, 0, "3.6.4-0"}, {34, 2, "3.6.5-0"}, {35, 0, "3.6.6-0"}, {36, 0, "3.6.8-0"}, {37, 0, "3.7.0-0"}} {
		if row.minor == kubernetes.Minor && row.fromPatch <= kubernetes.Patch {
			versions["etcd"] = row.etcd
		}
	}
	return versions
}

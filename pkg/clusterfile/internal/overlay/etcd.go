package overlay

import "github.com/installer/installer/pkg/clusterfile/internal/tree"

// LocalEtcd returns where the ClusterConfiguration says something about an etcd on the masters, or nil.
func (s Set) LocalEtcd() *tree.Node {
	if local := s.docs[Cluster].Get("etcd", "local"); local != nil {
		tidy(local)
		if len(local.Kids) > 0 {
			return local
		}
	}
	for _, l := range s.Lifts {
		if l.Field == "spec.dataDirs.etcd" {
			return l.Value
		}
	}
	return nil
}

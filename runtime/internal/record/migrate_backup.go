package record

import (
	"sigs.k8s.io/yaml"

	"github.com/installer/installer/pkg/clusterfile"
)

// migrateBackup keeps a missing schedule's old meaning: no snapshots.
func migrateBackup(backup *clusterfile.EtcdBackup, text string) {
	var stored struct {
		Spec struct {
			Etcd struct{ Backup *struct{} }
		}
	}
	_ = yaml.Unmarshal([]byte(text), &stored) // The text has been parsed, and its first document is the cluster.
	if backup.Enabled() && stored.Spec.Etcd.Backup == nil {
		*backup = clusterfile.EtcdBackup{Schedule: clusterfile.Never}
	}
}

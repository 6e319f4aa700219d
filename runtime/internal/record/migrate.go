package record

import "github.com/installer/installer/pkg/clusterfile"

// migrateSettings gives the settings of a format 1 record, which were parsed from text, the values that its cluster was made
// with. Today's defaults must not pass for them: a new default reaches a cluster only through apply's plan.
func migrateSettings(spec *clusterfile.Spec, text string) {
	if spec.Network.CNI == clusterfile.Flannel {
		spec.Network.Policy = clusterfile.NoPolicy
	}
	spec.Hardening = clusterfile.NoHardening
	migrateBackup(&spec.Etcd.Backup, text)
}

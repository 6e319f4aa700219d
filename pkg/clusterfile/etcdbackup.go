package clusterfile

// EtcdBackup schedules snapshots on the masters.
type EtcdBackup struct{}

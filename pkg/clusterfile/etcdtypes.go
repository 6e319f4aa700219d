package clusterfile

// Etcd says how the cluster's data is kept.
type Etcd struct {
	Backup   EtcdBackup   `json:"backup,omitzero" doc:"Snapshots that each master takes by itself."`
	External ExternalEtcd `json:"external,omitzero" doc:"An etcd that others run, in place of the one on the masters."`
}

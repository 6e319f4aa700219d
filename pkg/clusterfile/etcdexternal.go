package clusterfile

// ExternalEtcd is an etcd that the installer uses and does not manage.
type ExternalEtcd struct{}

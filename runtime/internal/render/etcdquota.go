package render

import (
	"strconv"

	"sigs.k8s.io/yaml"

	"github.com/installer/installer/pkg/clusterfile"
)

// EtcdQuota is the size that the settings allow a member's database, for an etcd that does not tell.
func EtcdQuota(settings *clusterfile.Cluster) int64 {
	const etcdsOwn = 2 << 30
	var config struct {
		Etcd struct {
			Local struct{ ExtraArgs, ExtraEnvs []variable }
		}
	}
	merged, err := settings.Merge([]byte("kind: ClusterConfiguration"))
	if err != nil || yaml.Unmarshal(merged, &config) != nil {
		return 0
	}
	text := component{ExtraArgs: config.Etcd.Local.ExtraArgs}.flag("quota-backend-bytes")
	for _, env := range config.Etcd.Local.ExtraEnvs {
		if env.Name == "ETCD_QUOTA_BACKEND_BYTES" {
			text = env.Value
		}
	}
	if quota, err := strconv.ParseInt(text, 0, 64); err == nil && quota != 0 {
		return quota
	}
	return etcdsOwn
}

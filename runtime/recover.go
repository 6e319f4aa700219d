package runtime

import (
	"context"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/kubeconfig"
	"github.com/installer/installer/runtime/internal/session"
)

// Recovered is what Recover rebuilt.
type Recovered struct {
	// Clusterfile has the live settings and members. Where the original held a secret, it asks for a prompt.
	Clusterfile []byte
	// Kubeconfig is the path of the admin kubeconfig. It is empty while the API is down.
	Kubeconfig string
}

// Recover rebuilds the Clusterfile and the kubeconfig from any one master.
func Recover(ctx context.Context, master clusterfile.Host, o Options) (*Recovered, error) {
	master.SSH.DefaultUser, master.SSH.DefaultPort = master.SSH.User == "", master.SSH.Port == 0
	return within(ctx, &clusterfile.Cluster{}, o, func(ctx context.Context, s *session.Session) (*Recovered, error) {
		text, path, err := kubeconfig.Recover(ctx, s, master)
		if text == nil {
			return nil, err
		}
		return &Recovered{Clusterfile: text, Kubeconfig: path}, err
	})
}

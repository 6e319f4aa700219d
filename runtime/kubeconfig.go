package runtime

import (
	"context"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/kubeconfig"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/session"
)

// Kubeconfig gives an admin kubeconfig that points at api.publicAddress or a live master, or at the master that is named.
// It also brings the one in the state folder up to date.
func Kubeconfig(ctx context.Context, file *clusterfile.Cluster, master *clusterfile.Host, o Options) ([]byte, error) {
	return within(ctx, file, o, func(ctx context.Context, s *session.Session) ([]byte, error) { return kubeconfig.Admin(ctx, s, master) })
}

// User is whom a limited kubeconfig speaks for, and for how long.
type User struct {
	Name   string
	Groups []string
	TTL    time.Duration
}

func (u User) identity() pki.Identity {
	return pki.Identity{User: u.Name, Groups: u.Groups, Lifetime: u.TTL}
}

// Check fails for a malformed user, and with ErrRefused for one whose rights could not be taken away again.
func (u User) Check() error { return kubeconfig.CheckUser(u.identity()) }

// UserKubeconfig issues a kubeconfig with no rights but those that RBAC gives the user. It points where Kubeconfig's
// does, and is stored nowhere.
func UserKubeconfig(ctx context.Context, file *clusterfile.Cluster, master *clusterfile.Host, user User, o Options) ([]byte, error) {
	return within(ctx, file, o, func(ctx context.Context, s *session.Session) ([]byte, error) {
		return kubeconfig.ForUser(ctx, s, master, user.identity())
	})
}

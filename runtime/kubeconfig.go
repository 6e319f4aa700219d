package runtime

import (
	"context"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/kubeconfig"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/op"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/run"
	"github.com/installer/installer/runtime/internal/session"
)

// Kubeconfig is AdminKubeconfig for this machine's user, with the lifetime of the cluster's certificates.
func Kubeconfig(ctx context.Context, file *clusterfile.Cluster, master *clusterfile.Host, o Options) ([]byte, error) {
	return AdminKubeconfig(ctx, file, master, AdminOptions{Options: o})
}

// AdminOptions are the options of AdminKubeconfig. Name, which is who it is for, and TTL have Kubeconfig's defaults.
type AdminOptions struct {
	Options
	Name string
	TTL  time.Duration
}

// Check fails for a malformed name or TTL.
func (o AdminOptions) Check() error { return kubeconfig.Holder{Name: o.Name, TTL: o.TTL}.Check() }

// AdminKubeconfig issues a kubeconfig with all rights and a user of its own, which needs the API. It points at the public or
// floating address or a live master, or at the master that is named. It also brings the one in the state folder up to date. DryRun gives none.
func AdminKubeconfig(ctx context.Context, file *clusterfile.Cluster, master *clusterfile.Host, o AdminOptions) ([]byte, error) {
	return within(ctx, file, o.Options, func(ctx context.Context, s *session.Session) ([]byte, error) {
		return kubeconfig.Admin(ctx, s, master, kubeconfig.Holder{Name: o.Name, TTL: o.TTL})
	})
}

// Admin is an admin kubeconfig. The audit log has its User. Works is false once it has expired, or its CA was dropped.
type Admin struct {
	Name    string    `json:"name"`
	User    string    `json:"user"`
	Issued  time.Time `json:"issued"`
	Expires time.Time `json:"expires"`
	Works   bool      `json:"works"`
}

// Admins lists the admin kubeconfigs that were issued and not revoked.
func Admins(ctx context.Context, file *clusterfile.Cluster, o Options) ([]Admin, error) {
	admins, err := within(ctx, file, o, kubeconfig.List)
	return listed(lists.Map(admins, func(a kubeconfig.Listed) Admin { return Admin(a) })), err
}

// RevokeAdmins shuts out the admin kubeconfigs of these names at once. It cannot undo what they have done.
func RevokeAdmins(ctx context.Context, file *clusterfile.Cluster, names []string, o Options) (*Result, error) {
	return perform(ctx, file, o, run.Request{Operation: op.Revoke{Names: names}})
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

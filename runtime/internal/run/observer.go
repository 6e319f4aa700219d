package run

import (
	"context"
	"fmt"
	"time"

	"github.com/installer/installer/runtime/internal/backup"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/etcd"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/session"
)

// electionPatience is how long a cluster that does not answer gets to elect a leader or restart an API server.
const electionPatience = 20 * time.Second

// observer is a session as an operation observes through it.
type observer struct{ *session.Session }

func (o observer) AwaitNewHosts(ctx context.Context) error {
	return o.Observer.AwaitNewHosts(ctx, o.Wait)
}
func (o observer) Cluster(ctx context.Context) error {
	return o.Observer.Cluster(ctx, electionPatience)
}

func (o observer) Quorum(ctx context.Context, patient bool) error {
	if patient {
		return o.Observer.Quorum(ctx, electionPatience)
	}
	return o.Observer.Quorum(ctx, 0)
}

func (o observer) ExternalEtcd(ctx context.Context, fromFile bool) { o.TryExternalEtcd(ctx, fromFile) }

func (o observer) Losses(ctx context.Context, drained cluster.Pick) error {
	return o.Observer.Losses(ctx, lists.Map(lists.Filter(o.Snap.Hosts, drained), o.Snap.Name))
}

func (o observer) Boots(ctx context.Context, ask cluster.Pick) error {
	return o.Observer.Boots(ctx, ask)
}

func (o observer) Reboots(ctx context.Context) error { return o.Observer.Reboots(ctx) }

func (o observer) Admins(ctx context.Context) error { return o.Observer.Admins(ctx) }

func (o observer) KeyUsers(ctx context.Context) error { return o.Observer.KeyUsers(ctx) }

func (o observer) Assume(files []render.File) (err error) {
	held := map[string][]byte{}
	for _, f := range files {
		held[f.Path] = f.Data
	}
	if held[render.ExternalEtcdCA] != nil {
		if o.External.Credentials, err = etcd.NewCredentials(held[render.ExternalEtcdCA], held[render.ExternalEtcdCert], held[render.ExternalEtcdKey]); err != nil {
			return session.Refused(fmt.Errorf("the API servers' files for the external etcd: %w", err))
		}
	}
	return o.Observer.Assume(files)
}

func (o observer) BackupTarget(path string, force bool) (string, error) {
	target, err := backup.Target(path, o.Snap.Record.Cluster, force)
	if err != nil {
		return "", session.Refused(err)
	}
	return target, nil
}

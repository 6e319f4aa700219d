package steps

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/installer/installer/runtime/internal/fleet"
	"github.com/installer/installer/runtime/internal/gateway"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/wait"
)

func (r *Runner) createPKI() (err error) {
	if r.Secrets, err = gateway.NewSecrets(r.files.Spec.Certificates); err != nil {
		return err
	}
	if err := r.useOwnCA(); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	// A first try that stored its ID but no CA keeps that ID, so that its hosts stay ours.
	if r.record.Cluster.ID == "" {
		r.record.Cluster.ID = strings.ToLower(rand.Text())
	}
	r.record.Cluster.Name, r.record.Cluster.CA = r.files.Name, r.Secrets.Fingerprint()
	r.Gateway, err = gateway.New(r.Secrets.Authority)
	return err
}

// Record gives the cluster's record as it now stands.
func (r *Runner) Record() record.Cluster {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.record
}

func clusterFile(c record.Cluster) render.File {
	return render.File{Path: record.ClusterPath, Mode: 0o600, Data: record.Encode(c)}
}

// claim writes the host's record before anything else, and gives a master what it needs to lead a later run.
func (r *Runner) claim(ctx context.Context, s plan.Step) error {
	cluster, files := r.Record(), []render.File{r.hostRecord(s)}
	var places []string
	if s.Fresh {
		places = labelled("place", render.Places(s.Node.Record))
	}
	if !s.Node.Master {
		return r.host(s).Send(ctx, "write", files, places...)
	}
	if files = append(files, clusterFile(cluster)); s.Keys {
		files = append(files, r.Secrets.Files()...)
	}
	if err := r.host(s).Send(ctx, "write", files, places...); err != nil {
		return err
	}
	r.keep(s.Node.ID, true)
	return nil
}

// keep says whether a master is to get each new record.
func (r *Runner) keep(id string, keeps bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if delete(r.keepers, id); keeps {
		r.keepers[id] = true
	}
}

func (r *Runner) saveApplied(ctx context.Context, part render.Part, sum string) error {
	r.mu.Lock()
	applied := map[string]string{}
	maps.Copy(applied, r.record.Applied)
	applied[string(part)], r.record.Applied = sum, applied
	r.mu.Unlock()
	return r.saveRecord(ctx, plan.Step{})
}

// saveRecord writes the next generation to every master that holds one.
func (r *Runner) saveRecord(ctx context.Context, s plan.Step) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s.Adopt {
		r.recorded = r.plan.Settings
	}
	next, err := r.record.With(r.recorded, s.Members...)
	if err != nil {
		return err
	}
	next.Generation, next.Founders = next.Generation+1, nil
	next.Restoring = nil
	// A generation that reached any master is used up, whatever became of the others.
	r.record.Generation = next.Generation

	var mu sync.Mutex
	keepers := slices.Sorted(maps.Keys(r.keepers))
	wait.Each(ctx, len(keepers), keepers, func(ctx context.Context, id string) {
		failure := wait.For(ctx, redialLimit, func(ctx context.Context) error {
			err := r.Fleet.Host(id).Send(ctx, "write", []render.File{clusterFile(next)})
			if err != nil && !fleet.Passing(err) {
				return wait.Final(err)
			}
			return err
		})
		if failure != nil {
			mu.Lock()
			defer mu.Unlock()
			err = errors.Join(err, fmt.Errorf("%s: %w", id, failure))
		}
	})
	if err == nil {
		r.record = next
	}
	return err
}

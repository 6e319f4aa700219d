package step

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/wait"
)

// Records keeps the cluster's record while a plan runs, and knows which masters are to get each new one.
type Records struct {
	mu     sync.Mutex
	record record.Cluster
	// settings are those that the record holds.
	settings *clusterfile.Cluster
	keepers  map[string]bool
}

// NewRecords starts from the plan's record.
func NewRecords(p *plan.Plan) *Records {
	r := &Records{record: p.Record, settings: cmp.Or(p.Earlier, p.Settings), keepers: map[string]bool{}}
	for _, n := range p.Keepers {
		r.keepers[n.ID] = true
	}
	return r
}

// Cluster gives the record as it now stands.
func (r *Records) Cluster() record.Cluster {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.record
}

func (r *Records) change(edit func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	edit()
}

func (r *Records) addKeeper(id string)  { r.change(func() { r.keepers[id] = true }) }
func (r *Records) dropKeeper(id string) { r.change(func() { delete(r.keepers, id) }) }

// hostFile gives a host's record as the step leaves it. It goes before the files that it lists.
func (r *Records) hostFile(n plan.Node) render.File {
	host := n.Record
	// A reset knows no cluster. Otherwise the plan's copy may be from before the claim.
	if identity := r.Cluster().Cluster; identity.ID != "" {
		host.Cluster = identity
	}
	return render.File{Path: record.HostPath, Mode: 0o600, Data: record.Encode(host)}
}

func clusterFile(c record.Cluster) render.File {
	return render.File{Path: record.ClusterPath, Mode: 0o600, Data: record.Encode(c)}
}

// saveApplied notes the sum of the settings from which one of the cluster's components was made.
func (r *Records) saveApplied(ctx context.Context, hosts Hosts, component render.Component, sum string) error {
	r.change(func() {
		applied := map[string]string{}
		maps.Copy(applied, r.record.Applied)
		applied[string(component)], r.record.Applied = sum, applied
	})
	return r.save(ctx, hosts)
}

// save writes the next generation to every master that holds one.
func (r *Records) save(ctx context.Context, hosts Hosts, members ...record.Member) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	next, err := r.record.With(r.settings, members...)
	if err != nil {
		return err
	}
	next.Generation, next.Founders, next.Restoring = next.Generation+1, nil, nil
	// A generation that reached any master is used up, whatever became of the others.
	r.record.Generation = next.Generation

	var mu sync.Mutex
	keepers := slices.Sorted(maps.Keys(r.keepers))
	wait.Each(ctx, len(keepers), keepers, func(ctx context.Context, id string) {
		failure := wait.For(ctx, redialLimit, func(ctx context.Context) error {
			err := hosts.Shell(id).Send(ctx, "write", []render.File{clusterFile(next)})
			if err != nil && !hosts.Lost(err) {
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

// SaveRecord writes the cluster's record, with these members, to the masters. That ends a first install or a restore.
type SaveRecord struct {
	Members []record.Member
	// Settings, if set, are what the record holds from now on, and Versions those of the programs that go with them.
	Settings *clusterfile.Cluster
	Versions map[string]string
}

func (SaveRecord) Kind() plan.Kind { return plan.Kind{Name: "save-record"} }

func (a SaveRecord) Describe(plan.Node) string {
	if len(a.Members) == 1 && a.Members[0].State != record.Active {
		return fmt.Sprintf("record %s as %s", a.Members[0].Name, a.Members[0].State)
	}
	return "save the cluster's record"
}

func (a SaveRecord) Do(ctx context.Context, t *Target) error {
	if a.Settings != nil {
		t.Records.change(func() { t.Records.settings, t.Records.record.Versions = a.Settings, a.Versions })
	}
	return t.Records.save(ctx, t.Hosts, a.Members...)
}

// Package observe makes the snapshot: one probe for each host, then etcd and the API. It changes nothing.
package observe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/pkg/remote"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/distro"
	"github.com/installer/installer/runtime/internal/fleet"
	"github.com/installer/installer/runtime/internal/gateway"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/wait"
)

// usualProbeLimit leaves time to answer a prompt for sudo's password.
const usualProbeLimit = 5 * time.Minute

// Observer fills in one snapshot.
type Observer struct {
	File        *clusterfile.Cluster
	World       World
	Concurrency int
	// Paths are probed besides the installer's own.
	Paths []string
	// ProbeLimit is how long a host may take over the probe before it counts as failed. Zero means the usual limit.
	ProbeLimit time.Duration
	// PodSelector limits the pods that a drain would take.
	PodSelector string
	// Lock, if set, is called for each host that answers, before it is probed.
	Lock func(ctx context.Context, id string) error

	Snapshot snapshot.Snapshot
	// Secrets is set by Cluster, if a master gave the cluster's keys.
	Secrets *gateway.Secrets

	cluster Cluster
	// assumed are the files that every master is taken to have, by path.
	assumed map[string][]byte
	// etcdErr is why the masters' own etcd did not answer when it was last asked.
	etcdErr error
}

// Hosts adds these to the snapshot, and then those members that only the cluster's record names: its masters and any that
// also picks. A host that fails is part of the snapshot; a busy lock is an error.
func (o *Observer) Hosts(ctx context.Context, hosts []*snapshot.Host, also func(record.Member) bool) error {
	wanted := func(m record.Member) bool { return m.State == record.Active && m.Role == record.Master || also(m) }
	for {
		hosts = lists.Filter(hosts, func(h *snapshot.Host) bool { return o.Snapshot.Host(h.ID()) == nil })
		if len(hosts) == 0 {
			return nil
		}
		o.Snapshot.Hosts = append(o.Snapshot.Hosts, hosts...)
		o.Snapshot.Index()
		if err := o.visit(ctx, hosts, 0); err != nil {
			return err
		}
		// A master that the file does not list may hold a newer record, which may name further hosts.
		hosts = cluster.Unlisted(o.File, o.Snapshot.Record, wanted)
	}
}

// Forget drops all that was observed. The hosts stay connected and locked.
func (o *Observer) Forget() {
	o.Snapshot, o.Secrets, o.cluster, o.etcdErr, o.assumed = snapshot.Snapshot{}, nil, nil, nil, nil
}

// AwaitNewHosts gives the listed hosts that are silent and not yet members time to finish booting.
func (o *Observer) AwaitNewHosts(ctx context.Context, patience time.Duration) error {
	silent := slices.DeleteFunc(slices.Clone(o.Snapshot.Hosts), func(h *snapshot.Host) bool {
		member, _ := o.Snapshot.Member(h.ID())
		return h.Facts != nil || h.Refused || !h.Listed || member.State == record.Active
	})
	// After a failed login the run is refused anyway.
	if patience <= 0 || slices.ContainsFunc(o.Snapshot.Hosts, func(h *snapshot.Host) bool { return h.Refused }) {
		return nil
	}
	return o.visit(ctx, silent, patience)
}

func (o *Observer) visit(ctx context.Context, hosts []*snapshot.Host, patience time.Duration) error {
	wait.Each(ctx, o.Concurrency, hosts, func(ctx context.Context, h *snapshot.Host) {
		fail(h, connect(ctx, o.World.Shell(h.ID(), h.Spec), patience))
		h.Connected = h.Failure == ""
	})
	answering := slices.DeleteFunc(slices.Clone(hosts), func(h *snapshot.Host) bool { return h.Failure != "" })
	if err := o.lock(ctx, answering); err != nil {
		return err
	}
	asked, err := o.probeArgs()
	if err != nil {
		return err
	}
	if err := o.probe(ctx, slices.DeleteFunc(answering, func(h *snapshot.Host) bool { return h.Failure != "" })); err != nil {
		return err
	}
	needed, err := o.probeArgs()
	if err == nil && !slices.Equal(needed, asked) {
		// The file led the probe to the wrong paths.
		return o.probe(ctx, slices.DeleteFunc(slices.Clone(o.Snapshot.Hosts), func(h *snapshot.Host) bool { return h.Facts == nil }))
	}
	return err
}

func connect(ctx context.Context, host Shell, patience time.Duration) error {
	last := host.Connect(ctx)
	if patience > 0 && errors.Is(last, remote.ErrUnreachable) {
		_ = wait.For(ctx, patience, func(ctx context.Context) error { // The caller wants the cause itself, which last keeps.
			last = host.Connect(ctx)
			if errors.Is(last, remote.ErrUnreachable) {
				return last
			}
			return nil
		})
	}
	return last
}

func fail(h *snapshot.Host, err error) {
	h.Failure, h.Refused = "", false
	if err != nil {
		h.Facts, h.Failure, h.Refused = nil, err.Error(), !errors.Is(err, remote.ErrUnreachable)
	}
	if exit, ok := errors.AsType[*remote.ExitError](err); ok {
		h.Failure = cmp.Or(distro.Explain(exit.Tail), h.Failure)
	}
}

// lock takes the lowest master's lock before any other, so that of two runs that start together one gets them all.
func (o *Observer) lock(ctx context.Context, hosts []*snapshot.Host) error {
	if o.Lock == nil || len(hosts) == 0 {
		return nil
	}
	hosts = slices.SortedFunc(slices.Values(hosts), func(a, b *snapshot.Host) int {
		return cmp.Or(strings.Compare(string(a.Role), string(b.Role)), strings.Compare(a.ID(), b.ID()))
	})
	var busy error
	var once sync.Once
	for _, wave := range [][]*snapshot.Host{hosts[:1], hosts[1:]} {
		wait.Each(ctx, o.Concurrency, wave, func(ctx context.Context, h *snapshot.Host) {
			err := o.Lock(ctx, h.ID())
			if other := (*fleet.Busy)(nil); errors.As(err, &other) {
				once.Do(func() { busy = fmt.Errorf("%s: %w", h.ID(), err) })
			}
			fail(h, err)
		})
		if busy != nil {
			break
		}
	}
	return busy
}

// settings are the cluster's own once they are known.
func (o *Observer) settings() *clusterfile.Cluster { return cmp.Or(o.Snapshot.Live, o.File) }

// probeArgs names the paths that the settings so far lead to.
func (o *Observer) probeArgs() ([]string, error) {
	files, err := render.New(o.settings())
	if err != nil {
		return nil, err
	}
	paths, err := files.Paths().Probed()
	// A master may have either settings. Where they name the same files, the first probe has asked for all.
	inputs := lists.Union(render.ControlPlaneInputs(o.File), render.ControlPlaneInputs(o.settings()))
	return slices.Concat([]string{files.EtcdDir(), files.VIPDir(), files.Spec.DataDirs.Kubelet}, paths, inputs, o.Paths), err
}

func (o *Observer) probe(ctx context.Context, hosts []*snapshot.Host) error {
	args, err := o.probeArgs()
	if err != nil {
		return err
	}
	wait.Each(ctx, o.Concurrency, hosts, func(ctx context.Context, h *snapshot.Host) {
		limit := cmp.Or(o.ProbeLimit, usualProbeLimit)
		stuck := fmt.Errorf("it did not describe itself within %s; look for a mount or a program that hangs there", limit)
		ctx, cancel := context.WithTimeoutCause(ctx, limit, stuck)
		defer cancel()
		host := o.World.Shell(h.ID(), h.Spec)
		out, err := host.Read(ctx, "probe", args...)
		if err == nil {
			h.Peer = host.Peer()
			h.Facts, err = parseFacts(out)
		}
		if err != nil && errors.Is(context.Cause(ctx), stuck) {
			err = stuck
		}
		fail(h, err)
	})
	o.Snapshot.Now = time.Now()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return o.readRecord()
}

// Identity is the cluster that the hosts so far belong to. Where they disagree there is none, and the planner says so.
func (o *Observer) Identity() record.Identity {
	identity, _ := o.Snapshot.Identify(o.File.Metadata.Name)
	return identity
}

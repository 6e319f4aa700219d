package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"slices"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/pkg/progress"
	"github.com/installer/installer/pkg/remote"
	"github.com/installer/installer/runtime/internal/fleet"
	"github.com/installer/installer/runtime/internal/inputs"
	"github.com/installer/installer/runtime/internal/observe"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/steps"
	"github.com/installer/installer/runtime/internal/wait"
)

// session is one operation's connections and what it has seen through them.
type session struct {
	Options
	file     *clusterfile.Cluster
	fleet    *fleet.Fleet
	observer *observe.Observer
	snap     *snapshot.Snapshot
	cancel   context.CancelCauseFunc
	// inputs and bars are set by openSources.
	inputs *inputs.Inputs
	bars   *downloadBars
	// external is set by tryExternalEtcd.
	external externalEtcd

	backups steps.Backups
	// claimed is the ID of the cluster for which claimState was called.
	claimed string
}

// open gives a session that must be closed, and a context that also ends if the session loses its lock.
func open(ctx context.Context, file *clusterfile.Cluster, o Options) (context.Context, *session, error) {
	if o.Concurrency = cmp.Or(o.Concurrency, DefaultConcurrency); o.Concurrency < 0 {
		return nil, nil, errors.New("the concurrency must be 1 or more")
	}
	if o.Progress == nil {
		o.Progress = progress.New(io.Discard, progress.Options{})
		defer o.Progress.Close() // A closed view takes every call and draws nothing.
	}
	if o.Log == nil {
		quiet := logrus.New()
		quiet.SetOutput(io.Discard)
		o.Log = quiet
	}
	s := &session{Options: o, file: file}
	s.fleet = fleet.New(remote.Options{Prompt: o.Prompt, Notice: s.note, Log: o.Log})
	s.observer = &observe.Observer{File: file, Fleet: s.fleet, Concurrency: o.Concurrency}
	s.snap = &s.observer.Snapshot
	ctx, s.cancel = context.WithCancelCause(ctx)
	return ctx, s, nil
}

func (s *session) close() {
	if id := s.clusterID(); id != "" && s.Identified != nil {
		s.Identified(id)
	}
	if err := s.fleet.Close(); err != nil {
		s.Log.WithError(err).Debug("closing connections")
	}
	if s.inputs != nil && s.inputs.Bundle != nil {
		s.inputs.Bundle.Close()
	}
	s.cancel(nil)
}

// lockAs makes the session lock each host before it looks at it, so that what it sees stays true. A dry run locks nothing.
func (s *session) lockAs(verb plan.Verb) {
	if s.DryRun {
		return
	}
	name := "someone"
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	machine, _ := os.Hostname() // The holder's name is only for people.
	holder := fmt.Sprintf("%s by %s@%s (pid %d) since %s", verb, name, machine, os.Getpid(), time.Now().UTC().Format(time.RFC3339))
	s.observer.Lock = func(ctx context.Context, h *fleet.Host) error {
		return h.Lock(ctx, holder, func(err error) { s.cancel(fmt.Errorf("lost the lock: %w", err)) })
	}
}

func (s *session) note(text string) {
	s.Log.Info(text)
	s.Progress.Note(text)
}

func (s *session) warn(text string) {
	s.Log.Warn(text)
	s.Progress.Note("warning: " + text)
}

// task shows some work in a lane while it runs.
func (s *session) task(ctx context.Context, lane, what string, do func(context.Context, *progress.Task) error) error {
	task := s.Progress.Start(lane, what)
	err := do(wait.Reporting(ctx, task.Detail), task)
	task.End(err)
	return err
}

// probe shows the observation with which an operation begins.
func (s *session) probe(ctx context.Context, stage string, do func(context.Context) error) error {
	s.Progress.Stage(stage)
	return s.task(ctx, "cluster", "connect and probe", func(ctx context.Context, _ *progress.Task) error { return do(ctx) })
}

// look observes the hosts, and then those members that only the cluster's record names: its masters and any that also picks.
func (s *session) look(ctx context.Context, hosts []*snapshot.Host, also func(record.Member) bool) error {
	wanted := func(m record.Member) bool { return m.State == record.Active && m.Role == record.Master || also(m) }
	for {
		hosts = slices.DeleteFunc(hosts, func(h *snapshot.Host) bool { return s.snap.Host(h.ID()) != nil })
		if len(hosts) == 0 {
			return nil
		}
		err := s.observer.Hosts(ctx, hosts)
		if busy := (*fleet.Busy)(nil); errors.As(err, &busy) {
			return refused(err)
		} else if err != nil {
			return err
		}
		// A master that the file does not list may hold a newer record, which may name further hosts.
		hosts = plan.Unlisted(s.file, s.snap.Record, wanted)
	}
}

// These pick the members that look observes besides the masters.
func noOthers(record.Member) bool     { return false }
func active(m record.Member) bool     { return m.State == record.Active }
func notRemoved(m record.Member) bool { return m.State != record.Removed }

func (s *session) listedMasters() []*snapshot.Host {
	return plan.Listed(s.file)[:len(s.file.Spec.Masters)]
}

// reach observes masters and their cluster, and fails unless one of them gave the cluster's keys.
func (s *session) reach(ctx context.Context, masters []*snapshot.Host) error {
	if err := s.look(ctx, masters, noOthers); err != nil {
		return err
	}
	if err := s.observer.Cluster(ctx, 0); err != nil || s.snap.HasPKI {
		return err
	}
	return plan.NoCluster(s.file, s.snap)
}

// find resolves what the operator typed. A host must be named under its own role, so that a slip removes no master.
func (s *session) find(hosts Hosts) (found []*snapshot.Host, ids []string, err error) {
	for i, typed := range slices.Concat(hosts.Masters, hosts.Nodes) {
		h, err := plan.Find(s.file, s.snap.Record, typed)
		if err == nil && (h.Role == record.Master) != (i < len(hosts.Masters)) {
			err = fmt.Errorf("%s is a %s; name it with --%ss", typed.Address, h.Role, h.Role)
		}
		if err != nil {
			return nil, nil, marked{err, ErrNoSuchHost}
		}
		if !slices.Contains(ids, h.ID()) {
			found, ids = append(found, h), append(ids, h.ID())
		}
	}
	return found, ids, nil
}

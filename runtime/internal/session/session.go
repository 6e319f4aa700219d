// Package session is one command's connections, what it has seen through them, and its files on the operator's machine.
package session

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/pkg/progress"
	"github.com/installer/installer/pkg/remote"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/fleet"
	"github.com/installer/installer/runtime/internal/gateway"
	"github.com/installer/installer/runtime/internal/health"
	"github.com/installer/installer/runtime/internal/inputs"
	"github.com/installer/installer/runtime/internal/observe"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/wait"
)

// ProbeLimit keeps one host that hangs from holding up a report on all.
const ProbeLimit = time.Minute

// Options are those of runtime.Options that every command has, with their defaults filled in.
type Options struct {
	Concurrency int
	Wait        time.Duration
	DryRun      bool
	Prompt      func(question string) (string, error)
	Progress    *progress.View
	Log         logrus.FieldLogger
	// StateDir gives the folder for the cluster of this name.
	StateDir         func(cluster string) (string, error)
	Identified       func(id string)
	CacheDir, Bundle string
}

// Session is open from the first dial to the last.
type Session struct {
	Options
	File     *clusterfile.Cluster
	Fleet    *fleet.Fleet
	Observer *observe.Observer
	Snap     *snapshot.Snapshot
	// Gateway is nil until a master has given the cluster's keys, or a run has made them.
	Gateway *gateway.Gateway
	State   *State
	// Inputs is set by OpenInputs.
	Inputs *inputs.Inputs
	// External is set by TryExternalEtcd.
	External ExternalEtcd

	bars   *downloadBars
	cancel context.CancelCauseFunc
}

// Open gives a session that must be closed, and a context that also ends if the session loses its lock.
func Open(ctx context.Context, file *clusterfile.Cluster, o Options) (context.Context, *Session) {
	if o.Progress == nil {
		o.Progress = progress.New(io.Discard, progress.Options{})
		defer o.Progress.Close() // A closed view takes every call and draws nothing.
	}
	if o.Log == nil {
		quiet := logrus.New()
		quiet.SetOutput(io.Discard)
		o.Log = quiet
	}
	s := &Session{Options: o, File: file, bars: &downloadBars{view: o.Progress, tasks: map[string]*progress.Task{}}}
	s.Fleet = fleet.New(remote.Options{Prompt: o.Prompt, Notice: s.Note, Log: o.Log})
	s.Observer = &observe.Observer{File: file, World: observed{s}, Concurrency: o.Concurrency}
	s.Snap, s.State = &s.Observer.Snapshot, &State{session: s}
	ctx, s.cancel = context.WithCancelCause(ctx)
	return ctx, s
}

// Close releases the lock, and ends every connection.
func (s *Session) Close() {
	if id := s.State.ClusterID(); id != "" && s.Identified != nil {
		s.Identified(id)
	}
	if err := s.Fleet.Close(); err != nil {
		s.Log.WithError(err).Debug("closing connections")
	}
	if s.Inputs != nil && s.Inputs.Bundle != nil {
		s.Inputs.Bundle.Close()
	}
	s.cancel(nil)
}

// LockAs makes the session lock each host before it looks at it, so that what it sees stays true. A dry run locks nothing.
func (s *Session) LockAs(command string) {
	if s.DryRun {
		return
	}
	name := "someone"
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	machine, _ := os.Hostname() // The holder's name is only for people.
	holder := fmt.Sprintf("%s by %s@%s (pid %d) since %s", command, name, machine, os.Getpid(), time.Now().UTC().Format(time.RFC3339))
	s.Observer.Lock = func(ctx context.Context, id string) error {
		return s.Fleet.Host(id).Lock(ctx, holder, func(err error) { s.cancel(fmt.Errorf("lost the lock: %w", err)) })
	}
}

// Forget drops all that was observed. The hosts stay connected and locked.
func (s *Session) Forget() {
	s.Observer.Forget()
	s.Gateway, s.External = nil, ExternalEtcd{}
}

// Note tells the operator something that stays on the screen.
func (s *Session) Note(text string) {
	s.Log.Info(text)
	s.Progress.Note(text)
}

// Warn is Note for a warning.
func (s *Session) Warn(text string) {
	s.Log.Warn(text)
	s.Progress.Note("warning: " + text)
}

// Task shows some work in a lane while it runs.
func (s *Session) Task(ctx context.Context, lane, what string, do func(context.Context, *progress.Task) error) error {
	task := s.Progress.Start(lane, what)
	err := do(wait.Reporting(ctx, task.Detail), task)
	task.End(err)
	return err
}

// Probe shows the observation with which a command begins.
func (s *Session) Probe(ctx context.Context, stage string, do func(context.Context) error) error {
	s.Progress.Stage(stage)
	return s.Task(ctx, "cluster", "connect and probe", func(ctx context.Context, _ *progress.Task) error { return do(ctx) })
}

// Hosts is the observer's, with a lock that another run holds as a refusal.
func (s *Session) Hosts(ctx context.Context, hosts []*snapshot.Host, also func(record.Member) bool) error {
	err := s.Observer.Hosts(ctx, hosts, also)
	if busy := (*fleet.Busy)(nil); errors.As(err, &busy) {
		return Refused(err)
	}
	return err
}

// Reach observes masters and their cluster, and fails unless one of them gave the cluster's keys.
func (s *Session) Reach(ctx context.Context, masters []*snapshot.Host) error {
	if err := s.Hosts(ctx, masters, cluster.NoOthers); err != nil {
		return err
	}
	if err := s.Observer.Cluster(ctx, 0); err != nil || s.Snap.HasPKI {
		return err
	}
	return cluster.NoCluster(s.File, s.Snap)
}

// Health gives the health checks of a cluster with these settings. A master must have given the keys.
func (s *Session) Health(settings *clusterfile.Cluster) (*health.Cluster, error) {
	files, err := render.New(settings)
	return &health.Cluster{Fleet: s.Fleet, Gateway: s.Gateway, Files: files, CA: s.Observer.Secrets.CACert(), Concurrency: s.Concurrency}, err
}

// Package runtime creates, changes and inspects clusters. It is what the installer command calls.
//
// Each operation observes the hosts, plans, executes and verifies. After any failure, calling it again resumes.
// Start with [clusterfile.Load] and [Apply].
//
// Later releases may add fields to any struct, so name the fields in literals.
package runtime

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/pkg/progress"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/session"
)

// DefaultConcurrency is how many hosts are worked on at once, unless Options say otherwise.
const DefaultConcurrency = 32

var (
	// ErrRefused marks an error after which nothing has changed, and nothing will until its cause is fixed.
	ErrRefused = session.ErrRefused
	// ErrFailed marks an error from a plan that had begun, so hosts may have changed. The steps' own errors, such as
	// remote.ErrUnreachable, are in it too.
	ErrFailed = session.ErrFailed
	// ErrNoSuchHost marks a host argument that names no host of the wanted role, or more than one.
	ErrNoSuchHost = cluster.ErrNoSuchHost
)

// Options apply to every operation. The zero value is quiet, asks nothing, and refuses to remove or restart anything.
type Options struct {
	// Concurrency bounds the hosts that are worked on at once.
	Concurrency int
	// Wait is how long a new host that does not answer yet may take to boot.
	Wait time.Duration
	// DryRun stops at the plan, and takes no lock.
	DryRun bool
	// Approve is called before a plan is executed, with the lock held. An error stops the operation.
	Approve func(*Plan) error
	// Prompt asks the operator for a password or passphrase.
	Prompt func(question string) (string, error)

	// Progress, if set, shows each step. The caller closes it.
	Progress *progress.View
	// Log, if set, is told of every step and command.
	Log logrus.FieldLogger
	// StateDir holds this cluster's kubeconfig and etcd snapshots. The default is that of the function StateDir.
	// While another cluster has the folder, this one gets clusters/ID below it. Results give the paths that were used.
	StateDir string
	// Identified, if set, is told the cluster's ID as an operation ends, if that got far enough to learn it.
	Identified func(id string)
	// CacheDir holds downloads. The default is "installer" in the user's cache folder.
	CacheDir string
	// Bundle is a file that replaces every download. The default is the Clusterfile's artifacts.bundle.
	Bundle string
}

// Removal says how hosts leave a cluster. Apart from Force, the fields are kubectl drain's flags.
type Removal struct {
	// Force removes a host that cannot be reached, and pods that have no controller. It never overrides quorum.
	Force              bool
	DeleteEmptyDirData bool
	DisableEviction    bool
	// Timeout bounds each node's drain. The default is five minutes.
	Timeout time.Duration
	// GracePeriod, if set, replaces each pod's own.
	GracePeriod              *time.Duration
	SkipWaitForDeleteTimeout time.Duration
	PodSelector              string
}

// Result is what an operation did, or with DryRun would do. It is also returned, if there was a plan, beside an error.
type Result struct {
	Plan *Plan `json:"plan"`
	// Kubeconfig is the path of the admin kubeconfig.
	Kubeconfig string `json:"kubeconfig,omitempty"`
	// Removed holds the IDs of the hosts that are now out of the cluster.
	Removed []string `json:"removed,omitempty"`
	// Backup is the path of the backup that was written.
	Backup string `json:"backup,omitempty"`
}

// within runs use in a session with these options.
func within[T any](ctx context.Context, file *clusterfile.Cluster, o Options, use func(context.Context, *session.Session) (T, error)) (none T, err error) {
	if o.Concurrency < 0 {
		return none, errors.New("the concurrency must be 1 or more")
	}
	stateDir := StateDir
	if o.StateDir != "" {
		stateDir = func(string) (string, error) { return o.StateDir, nil }
	}
	ctx, s := session.Open(ctx, file, session.Options{
		Concurrency: cmp.Or(o.Concurrency, DefaultConcurrency), Wait: o.Wait, DryRun: o.DryRun, Prompt: o.Prompt, Progress: o.Progress,
		Log: o.Log, StateDir: stateDir, Identified: o.Identified, CacheDir: o.CacheDir, Bundle: o.Bundle,
	})
	defer s.Close()
	return use(ctx, s)
}

// listed makes JSON of no items read [], and not null.
func listed[T any](items []T) []T { return append([]T{}, items...) }

// StateDir is the folder for a cluster's state on this machine. Nothing in it is needed to manage the cluster.
// Of several clusters with this name the first has it, and each other has clusters/ID below it.
func StateDir(cluster string) (string, error) {
	base := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(base) {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", err
		}
		base = filepath.Join(home, ".local", "state")
	}
	return filepath.Join(base, "installer", cluster), nil
}

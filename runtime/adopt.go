package runtime

import (
	"context"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/op"
	"github.com/installer/installer/runtime/internal/run"
	"github.com/installer/installer/runtime/internal/session"
)

// AdoptOptions are the options of Adopt.
type AdoptOptions struct {
	Options
	// Base, if set, gives what the cluster cannot tell, such as its name, logins and mirrors. Dir is the folder of the file to be.
	Base *clusterfile.Cluster
	Dir  string
	// Described is called with the cluster's Clusterfile before Approve. That has any password which containerd's config or Base has.
	Described func(text []byte, file *clusterfile.Cluster) error
}

// Adopt reads the cluster that kubeadm has built on this master, backs it up, and writes the installer's records on its hosts.
// It restarts nothing. Apply then makes it a cluster like any other.
func Adopt(ctx context.Context, master clusterfile.Host, o AdoptOptions) (*Result, error) {
	var base clusterfile.Cluster
	if o.Base != nil {
		base = *o.Base
	}
	return within(ctx, new(clusterfile.Cluster), o.Options, func(ctx context.Context, s *session.Session) (*Result, error) {
		found, err := run.Explore(ctx, s, master, base, o.Dir)
		if err == nil && o.Described != nil {
			err = o.Described(found.Text, found.File)
		}
		if err != nil {
			return nil, err
		}
		return performIn(ctx, s, o.Options, run.Request{Operation: &op.Adopt{Found: found}})
	})
}

package main

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime"
)

// holder is who a kubeconfig is for: a limited user, or else an admin.
type holder struct {
	user  *runtime.User
	admin runtime.AdminOptions
}

// holderFlags adds the flags that say so, and gives what reads them.
func holderFlags(command *cobra.Command) func() (holder, error) {
	flags := command.Flags()
	admin := flags.String("name", "", "name the admin's for this `person`, not for you")
	name := flags.String("user", "", "issue a limited kubeconfig for this `name`")
	groups := flags.StringSlice("group", nil, "with --user, a `group` of that user; repeat it for more")
	ttl := flags.String("ttl", "", "its `lifetime`, such as 90m or 7d; 24h with --user")
	return func() (h holder, err error) {
		var lifetime clusterfile.Duration
		if flags.Changed("ttl") {
			if err := lifetime.UnmarshalText([]byte(*ttl)); err != nil {
				return h, usage("--ttl: %w", err)
			} else if time.Duration(lifetime) < time.Minute {
				return h, usage("the ttl must be at least 1m")
			}
		}
		// An unset variable in a script must not turn a limited kubeconfig into the admin's, so "" counts as given.
		switch {
		case flags.Changed("user") && flags.Changed("name"):
			return h, usage("--name is for an admin, and --user for a limited kubeconfig; give only one")
		case flags.Changed("user"):
			h.user = &runtime.User{Name: *name, Groups: *groups, TTL: cmp.Or(time.Duration(lifetime), day)}
			err = h.user.Check()
		case flags.Changed("group"):
			return h, usage("--group must go with --user")
		default:
			h.admin = runtime.AdminOptions{Name: *admin, TTL: time.Duration(lifetime)}
			err = h.admin.Check()
		}
		if err != nil && !errors.Is(err, runtime.ErrRefused) {
			err = usage("%w", err)
		}
		return h, err
	}
}

func (h holder) kubeconfig(ctx context.Context, file *clusterfile.Cluster, master *clusterfile.Host, o runtime.Options) ([]byte, error) {
	if h.user != nil {
		return runtime.UserKubeconfig(ctx, file, master, *h.user, o)
	}
	h.admin.Options = o
	return runtime.AdminKubeconfig(ctx, file, master, h.admin)
}

package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime"
)

// userFlags adds the flags of a limited kubeconfig, and gives what reads them: nil if none is wanted.
func userFlags(command *cobra.Command) func() (*runtime.User, error) {
	flags := command.Flags()
	name := flags.String("user", "", "issue a limited kubeconfig for this `name`")
	groups := flags.StringSlice("group", nil, "with --user, a `group` of that user; repeat it for more")
	ttl := flags.String("ttl", "24h", "with --user, its `lifetime`, such as 90m or 7d")
	return func() (*runtime.User, error) {
		// An unset variable in a script must not turn a limited kubeconfig into the admin's, so "" counts as given.
		if !flags.Changed("user") {
			if flags.Changed("group") || flags.Changed("ttl") {
				return nil, usage("--group and --ttl go with --user")
			}
			return nil, nil
		}
		var lifetime clusterfile.Duration
		if err := lifetime.UnmarshalText([]byte(*ttl)); err != nil {
			return nil, usage("--ttl: %w", err)
		}
		user := &runtime.User{Name: *name, Groups: *groups, TTL: time.Duration(lifetime)}
		err := user.Check()
		if err != nil && !errors.Is(err, runtime.ErrRefused) {
			err = usage("%w", err)
		}
		return user, err
	}
}

// kubeconfigFor gives the user's kubeconfig, or with no user the admin's.
func (a *app) kubeconfigFor(ctx context.Context, file *clusterfile.Cluster, master *clusterfile.Host, user *runtime.User) ([]byte, error) {
	if user == nil {
		return runtime.Kubeconfig(ctx, file, master, a.options())
	}
	return runtime.UserKubeconfig(ctx, file, master, *user, a.options())
}

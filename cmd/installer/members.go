package main

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime"
)

func (a *app) joinCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "join",
		Aliases: []string{"add", "scale-up"},
		Short:   "Add hosts to the cluster and to the file",
		Long: `Add hosts at the cluster's live version and settings, and write them into the
file with the pool and the SSH flags given. After any failure, run it again.`,
		Example: `  installer join --masters 192.0.2.12,192.0.2.13 --nodes 192.0.2.21-192.0.2.29
  installer join --nodes 192.0.2.31 --pool gpu`,
		Args: arguments(),
	}
	a.changeFlags(command)
	a.waitFlag(command)
	lists, login := hostFlags(command), loginFlags(command)
	require(command, "masters", "nodes")
	pool := command.Flags().String("pool", "", "put the hosts in the file's pool of this `name`")
	foreign := foreignFlags(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		before, hosts, err := a.loadForEdit(lists, foreign)
		if err != nil {
			return err
		}
		if err := login.applyTo(hosts.Masters, hosts.Nodes); err != nil {
			return err
		}
		if command.Flags().Changed("pool") {
			if err := putInPool(before, *pool, hosts); err != nil {
				return err
			}
		}
		add := func(source []byte) ([]byte, error) { return clusterfile.AddHosts(source, hosts.Masters, hosts.Nodes) }
		_, edited, err := a.edit(add)
		if err != nil {
			return err
		}
		file, err := a.parse(edited)
		if err != nil {
			return err
		}
		o, err := a.changing(file, command)
		if err != nil {
			return err
		}
		// The file changes first, so that apply too would finish a join that was interrupted.
		o.Approve = func(p *runtime.Plan) error {
			if err := a.approve(p); err != nil {
				return err
			}
			return a.save(add)
		}
		done, err := runtime.Join(command.Context(), file, hosts, o)
		return a.report(done, err, fmt.Sprintf("Joined %s to cluster %s.", count(len(hosts.Masters)+len(hosts.Nodes), "host"), file.Metadata.Name))
	}
	return command
}

// putInPool refuses a host that the file has in another pool, since only apply moves hosts.
func putInPool(file *clusterfile.Cluster, pool string, hosts runtime.Hosts) error {
	if err := file.Spec.CheckPool(pool); err != nil {
		return usage("--pool: %w", err)
	}
	listed := slices.Concat(file.Spec.Masters, file.Spec.Nodes)
	for _, role := range [][]clusterfile.Host{hosts.Masters, hosts.Nodes} {
		for i, h := range role {
			role[i].Pool = pool
			id := file.Complete(h).ID()
			if slices.ContainsFunc(listed, func(l clusterfile.Host) bool { return strings.EqualFold(l.ID(), id) && l.Pool != pool }) {
				return usage("the file lists %s already, and not in the pool %s\n  to move it, set its pool in the file and run: installer apply", id, pool)
			}
		}
	}
	return nil
}

func (a *app) deleteCommand() *cobra.Command {
	command := &cobra.Command{
		Use:        "delete",
		SuggestFor: []string{"remove"},
		Short:      "Remove hosts from the cluster and from the file",
		Long: `Drain hosts, take masters out of etcd if quorum allows, wipe what the installer
put there, and delete their Nodes. Hosts are named by address or node name.
After any failure, run it again.`,
		Example: `  installer delete --nodes worker-3
  installer delete --masters 192.0.2.11 --force`,
		Args: arguments(),
	}
	a.changeFlags(command)
	lists, login := hostFlags(command), loginFlags(command)
	login.hide(command)
	foreign := foreignFlags(command)
	removal := removalFlags(command, "remove dead hosts, and pods with no controller")
	command.RunE = func(command *cobra.Command, _ []string) error {
		file, hosts, err := a.loadForEdit(lists, foreign)
		if err != nil {
			return err
		}
		if len(hosts.Masters)+len(hosts.Nodes) == 0 {
			return usage("name the hosts to remove with --masters or --nodes\n  to destroy the whole cluster, run: installer reset")
		}
		if err := login.override(file); err != nil {
			return err
		}
		o, err := a.changing(file, command)
		if err != nil {
			return err
		}
		without := func(ids []string) editor {
			return func(source []byte) ([]byte, error) { return clusterfile.RemoveHosts(source, ids) }
		}
		o.Approve = func(p *runtime.Plan) error {
			if _, _, err := a.edit(without(p.Removes)); err != nil {
				return exit{exitRefused, fmt.Errorf("the hosts could not be taken out of the file afterwards: %w", err)}
			}
			return a.approve(p)
		}
		done, err := runtime.Delete(command.Context(), file, hosts, runtime.DeleteOptions{Options: o, Removal: removal()})
		if done == nil {
			return err
		}
		// The file changes last: while it lists a host, it says how to reach it.
		if len(done.Removed) > 0 {
			err = errors.Join(err, a.save(without(done.Removed)))
		}
		return a.report(done, err, fmt.Sprintf("Removed %s from cluster %s.", count(len(done.Removed), "host"), file.Metadata.Name))
	}
	return command
}

func (a *app) loadForEdit(lists *hostLists, foreign func(*app, *clusterfile.Cluster) error) (*clusterfile.Cluster, runtime.Hosts, error) {
	hosts, err := lists.parse()
	if err != nil {
		return nil, hosts, err
	}
	if a.path == "-" {
		return nil, hosts, usage("this command edits the Clusterfile, so it cannot read it from standard input")
	}
	file, err := a.load()
	if err == nil {
		err = foreign(a, file)
	}
	return file, hosts, err
}

type editor func(source []byte) ([]byte, error)

// edit reads the file afresh, since someone may have changed it during a long run.
func (a *app) edit(change editor) (source, edited []byte, err error) {
	if source, err = a.source(); err != nil {
		return nil, nil, err
	}
	if edited, err = change(slices.Clone(source)); err != nil {
		return nil, nil, exit{exitUsage, err}
	}
	return source, edited, nil
}

func (a *app) save(change editor) error {
	source, edited, err := a.edit(change)
	if err == nil && !bytes.Equal(source, edited) {
		err = clusterfile.WriteFile(a.path, edited)
	}
	if err != nil {
		return exit{exitFailed, fmt.Errorf("cannot update %s: %w\n  fix that, then run the same command again", a.path, err)}
	}
	return nil
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

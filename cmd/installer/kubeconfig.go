package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	apiruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/installer/installer/internal/state"
	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime"
)

// mergedMark is the extension by which a later merge knows the entries that it may replace.
const mergedMark = "installer"

// mark is that extension's value.
type mark struct {
	Merged bool   `json:"merged"`
	ID     string `json:"id,omitempty"`
}

func (a *app) kubeconfigCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "kubeconfig",
		Short: "Issue, list or revoke kubeconfigs, or merge one into yours",
		Long: `Print a new admin kubeconfig for the public or floating address, or a master.
Each has a user of its own, named for you, so --revoke can shut it out.
--merge adds it to your own kubeconfig as the context installer-NAME, and
leaves your other entries and your current context as they are.
A second cluster of the same name gets installer-NAME.ID.

--user issues a limited one instead, which has only the rights that RBAC gives
to that user and those groups. It cannot be revoked, so keep --ttl short.
Merged, its context is USER@installer-NAME.`,
		Example: `  installer kubeconfig --master 192.0.2.12 --ttl 30d > admin.conf
  installer kubeconfig --merge
  installer kubeconfig --list
  installer kubeconfig --revoke alice@laptop-k3x7qa
  installer kubeconfig --user alice --group devs --ttl 8h > alice.conf`,
		Args: arguments(),
	}
	flags := command.Flags()
	flags.String("master", "", "point at this `host`, by address or node name")
	merge := flags.Bool("merge", false, "merge into $KUBECONFIG or ~/.kube/config")
	list := flags.Bool("list", false, "list the admin kubeconfigs")
	revoked := flags.StringSlice("revoke", nil, "shut out the admin kubeconfig of this `name`")
	flags.BoolVarP(&a.yes, "yes", "y", false, "revoke without asking")
	named := holderFlags(command)
	a.outputFlag(command)
	a.dryRunFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		revokes, issues := flags.Changed("revoke"), slices.ContainsFunc([]string{"master", "merge", "name", "user", "group", "ttl"}, flags.Changed)
		switch {
		case *list && revokes, (*list || revokes) && issues:
			return usage("--list and --revoke each stand alone, and issue no kubeconfig")
		case *list:
			return listAdmins(a, command)
		case revokes:
			return revokeAdmins(a, command, *revoked)
		case flags.Changed("output"):
			return usage("--output goes with --list and --revoke; to save a kubeconfig, redirect it")
		}
		h, err := named()
		if err != nil {
			return err
		}
		return issueKubeconfig(a, command, h, *merge)
	}
	return command
}

func issueKubeconfig(a *app, command *cobra.Command, h holder, merge bool) error {
	file, err := a.load()
	if err != nil {
		return err
	}
	var master *clusterfile.Host
	if flag := command.Flags().Lookup("master"); flag.Changed {
		host, err := parseHost("--master", flag.Value.String())
		if err != nil {
			return err
		}
		master = &host
	}
	config, err := h.kubeconfig(command.Context(), file, master, a.options())
	a.view.Close()
	switch {
	case err != nil:
		return err
	case !merge && config == nil:
		_, err = fmt.Fprintln(a.stdout, "Would issue an admin kubeconfig.")
		return err
	case !merge:
		_, err = a.stdout.Write(config)
		return err
	}
	path, name := clientcmd.NewDefaultPathOptions().GetDefaultFilename(), "installer-"+file.Metadata.Name
	if h.user != nil {
		name = h.user.Name + "@" + name
	}
	folder, err := stateFolder(file)
	if err != nil {
		return err
	}
	if name, err = folder.ContextName(a.clusterID, name, mergedClusters(path)); err != nil {
		return err
	}
	if a.dryRun {
		_, err = fmt.Fprintf(a.stdout, "Would merge the context %s into %s.\n", name, path)
	} else if err = mergeKubeconfig(path, name, a.clusterID, config); err == nil {
		_, err = fmt.Fprintf(a.stdout, "Merged into %s. To use it, run: kubectl config use-context %s\n", path, name)
	}
	return err
}

// mergedClusters describes the entries that earlier merges made. mergeKubeconfig reports a file that cannot be read.
func mergedClusters(path string) map[string]state.Cluster {
	config, err := clientcmd.LoadFromFile(path)
	if err != nil {
		return nil
	}
	merged := map[string]state.Cluster{}
	for name, entry := range config.Clusters {
		var m mark
		if extension, ok := entry.Extensions[mergedMark].(*apiruntime.Unknown); ok && json.Unmarshal(extension.Raw, &m) == nil {
			described := state.Described(entry)
			described.ID = m.ID
			merged[name] = described
		}
	}
	return merged
}

// mergeKubeconfig adds admin's one context to the file at path, under a name for the cluster, the user and the context.
func mergeKubeconfig(path, name, id string, admin []byte) error {
	ours, err := clientcmd.Load(admin)
	if err != nil {
		return err
	}
	old, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	theirs, err := clientcmd.Load(old)
	if err != nil {
		return exit{exitRefused, fmt.Errorf("%s cannot be read, so it is left alone: %w", path, err)}
	}
	taken := theirs.Contexts[name] != nil || theirs.Clusters[name] != nil || theirs.AuthInfos[name] != nil
	if taken && (theirs.Clusters[name] == nil || theirs.Clusters[name].Extensions[mergedMark] == nil) {
		return exit{exitRefused, fmt.Errorf("%s has an entry of its own named %s\n  rename it, or print the kubeconfig into another file", path, name)}
	}

	context := ours.Contexts[ours.CurrentContext]
	theirs.Clusters[name], theirs.AuthInfos[name] = ours.Clusters[context.Cluster], ours.AuthInfos[context.AuthInfo]
	raw, err := json.Marshal(mark{Merged: true, ID: id})
	if err != nil {
		return err
	}
	theirs.Clusters[name].Extensions = map[string]apiruntime.Object{mergedMark: &apiruntime.Unknown{Raw: raw}}
	if theirs.Contexts[name] == nil {
		theirs.Contexts[name] = &api.Context{Cluster: name, AuthInfo: name}
	}
	if theirs.CurrentContext == "" {
		theirs.CurrentContext = name
	}
	merged, err := clientcmd.Write(*theirs)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	// Comments do not survive the merge, so the user's own file stays beside it.
	if len(old) > 0 && !taken {
		if err := clusterfile.WriteFile(path+".before-"+url.PathEscape(name), old); err != nil {
			return err
		}
	}
	return clusterfile.WriteFile(path, merged)
}

func (a *app) recoverCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "recover --master ADDRESS",
		Short: "Rebuild the Clusterfile and the kubeconfig from any master",
		Long: `Write the cluster's live settings and members as a Clusterfile, without
secrets, and put an admin kubeconfig in the state folder.`,
		Example: "  installer recover --master ops@192.0.2.12 --out Clusterfile",
		Args:    arguments(),
	}
	named := command.Flags().String("master", "", "any master's `address`")
	out := command.Flags().String("out", "", "the `file` to write; the default is that of -f")
	login := loginFlags(command)
	a.dryRunFlag(command)
	require(command, "master")
	command.RunE = func(command *cobra.Command, _ []string) error {
		master, err := login.master(*named)
		if err != nil {
			return err
		}
		recovered, err := runtime.Recover(command.Context(), master, a.options())
		a.view.Close()
		if err != nil {
			return err
		}
		return a.create(cmp.Or(*out, a.path), recovered.Clusterfile, "Admin kubeconfig: "+cmp.Or(recovered.Kubeconfig, "none yet"))
	}
	return command
}

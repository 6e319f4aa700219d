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
		Short: "Print an admin or a limited kubeconfig, or merge it into yours",
		Long: `Print an admin kubeconfig that points at api.publicAddress or a live master.
--merge adds it to your own kubeconfig as the context installer-NAME, and
leaves your other entries and your current context as they are.
A second cluster of the same name gets installer-NAME.ID.

--user issues a limited one instead, which has only the rights that RBAC gives
to that user and those groups. It cannot be revoked, so keep --ttl short.
Merged, its context is USER@installer-NAME.`,
		Example: `  installer kubeconfig --master 192.0.2.12 > admin.conf
  installer kubeconfig --merge
  installer kubeconfig --user alice --group devs --ttl 8h > alice.conf`,
		Args: arguments(),
	}
	named := command.Flags().String("master", "", "point at this `host`, by address or node name")
	merge := command.Flags().Bool("merge", false, "merge into $KUBECONFIG or ~/.kube/config")
	limited := userFlags(command)
	a.dryRunFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		user, err := limited()
		if err != nil {
			return err
		}
		file, err := a.load()
		if err != nil {
			return err
		}
		var master *clusterfile.Host
		if command.Flags().Changed("master") {
			host, err := parseHost("--master", *named)
			if err != nil {
				return err
			}
			master = &host
		}
		admin, err := a.kubeconfigFor(command.Context(), file, master, user)
		a.view.Close()
		if err != nil {
			return err
		}
		if !*merge {
			_, err = a.stdout.Write(admin)
			return err
		}
		path, name := clientcmd.NewDefaultPathOptions().GetDefaultFilename(), "installer-"+file.Metadata.Name
		if user != nil {
			name = user.Name + "@" + name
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
		} else if err = mergeKubeconfig(path, name, a.clusterID, admin); err == nil {
			_, err = fmt.Fprintf(a.stdout, "Merged into %s. To use it, run: kubectl config use-context %s\n", path, name)
		}
		return err
	}
	return command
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
		master, err := parseHost("--master", *named)
		if err != nil {
			return err
		}
		hosts := []clusterfile.Host{master}
		if err := login.applyTo(hosts); err != nil {
			return err
		}
		recovered, err := runtime.Recover(command.Context(), hosts[0], a.options())
		a.view.Close()
		if err != nil {
			return err
		}
		return a.create(cmp.Or(*out, a.path), recovered.Clusterfile, "Admin kubeconfig: "+recovered.Kubeconfig)
	}
	return command
}

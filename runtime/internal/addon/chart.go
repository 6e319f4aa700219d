package addon

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/kube"
	releasecommon "helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage/driver"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/installer/installer/runtime/internal/bundle"
	"github.com/installer/installer/runtime/internal/record"
)

// ownerLabel marks the releases that the installer made.
const ownerLabel = "installer-addon"

// Pack gives the archive of a chart's folder. The same files give the same bytes.
func Pack(folder string) ([]byte, error) {
	loaded, err := loader.LoadDir(folder)
	if err != nil {
		return nil, err
	}
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	out := tar.NewWriter(zipped)
	for _, f := range loaded.Raw {
		if err := bundle.AddEntry(out, loaded.Name()+"/"+f.Name, int64(len(f.Data)), bytes.NewReader(f.Data)); err != nil {
			return nil, err
		}
	}
	err = errors.Join(out.Close(), zipped.Close())
	return archive.Bytes(), err
}

func (a *Addon) load() (*chart.Chart, map[string]any, error) {
	loaded, err := loader.LoadArchive(bytes.NewReader(a.archive))
	if err != nil {
		return nil, nil, err
	}
	for _, wanted := range loaded.Metadata.Dependencies {
		if !slices.ContainsFunc(loaded.Dependencies(), func(have *chart.Chart) bool { return have.Name() == wanted.Name }) {
			return nil, nil, fmt.Errorf("its charts folder lacks %s; run: helm dependency build", wanted.Name)
		}
	}
	values, err := mergeValues(a.values)
	return loaded, values, err
}

func quietHelm() *action.Configuration {
	return action.NewConfiguration(action.ConfigurationSetLogger(slog.DiscardHandler))
}

// template renders all that an install would create, hooks included.
func (a *Addon) template(ctx context.Context, kubernetes string) (string, error) {
	loaded, values, err := a.load()
	if err != nil {
		return "", err
	}
	install := action.NewInstall(quietHelm())
	install.ReleaseName, install.Namespace, install.DryRunStrategy = a.Record.Name, a.Record.Namespace, action.DryRunClient
	if install.KubeVersion, err = common.ParseKubeVersion(kubernetes); err != nil {
		return "", err
	}
	result, err := install.RunWithContext(ctx, loaded, values)
	rendered, ok := result.(*release.Release)
	if err != nil || !ok {
		return "", err
	}
	text := rendered.Manifest
	for _, hook := range rendered.Hooks {
		if !slices.Contains(hook.Events, release.HookTest) {
			text += "\n---\n" + hook.Manifest
		}
	}
	return text, nil
}

// access gives Helm the installer's own way into the cluster, and no kubeconfig of this machine's.
type access struct {
	*Cluster
	namespace string
}

func (g access) ToRESTConfig() (*rest.Config, error) { return rest.CopyConfig(g.config), nil }

func (g access) ToDiscoveryClient() (discovery.CachedDiscoveryInterface, error) {
	return g.discovery, nil
}

func (g access) ToRESTMapper() (meta.RESTMapper, error) { return g.mapper, nil }

func (g access) ToRawKubeConfigLoader() clientcmd.ClientConfig {
	return clientcmd.NewDefaultClientConfig(clientcmdapi.Config{}, &clientcmd.ConfigOverrides{Context: clientcmdapi.Context{Namespace: g.namespace}})
}

// helm also gives the newest revision of the add-on's release, or nil.
func (c *Cluster) helm(r record.Addon) (*action.Configuration, *release.Release, error) {
	helm := quietHelm()
	if err := helm.Init(access{c, r.Namespace}, r.Namespace, "secret"); err != nil {
		return nil, nil, err
	}
	found, err := helm.Releases.Last(r.Name)
	if errors.Is(err, driver.ErrReleaseNotFound) {
		return helm, nil, nil
	}
	last, _ := found.(*release.Release)
	return helm, last, err
}

// release installs or upgrades the chart. Helm writes its objects through the client that wrap gives.
func (c *Cluster) release(ctx context.Context, a *Addon, wrap func(*kube.Client) kube.Interface) error {
	loaded, values, err := a.load()
	if err != nil {
		return err
	}
	helm, last, err := c.helm(a.Record)
	if err != nil {
		return err
	}
	if client, ok := helm.KubeClient.(*kube.Client); ok {
		helm.KubeClient = wrap(client)
	}
	labels := map[string]string{ownerLabel: a.Record.Name}
	switch {
	case last == nil || last.Info.Status == releasecommon.StatusUninstalled:
		install := action.NewInstall(helm)
		install.ReleaseName, install.Namespace, install.Replace, install.Labels = a.Record.Name, a.Record.Namespace, last != nil, labels
		install.WaitStrategy, install.WaitForJobs, install.Timeout = kube.StatusWatcherStrategy, true, a.timeout()
		// The objects of a release whose record was lost are still there, and may have been edited.
		install.ForceConflicts = true
		_, err = install.RunWithContext(ctx, loaded, values)
		return err
	case last.Labels[ownerLabel] == "":
		return fmt.Errorf("namespace %s has a release named %s that installer did not make; uninstall it, or rename the add-on", last.Namespace, last.Name)
	case last.Info.Status.IsPending() || last.Info.Status == releasecommon.StatusUninstalling:
		// The hosts' lock shows that the run which began it has ended. Helm would wait for that run for ever.
		last.SetStatus(releasecommon.StatusFailed, "interrupted")
		if err := helm.Releases.Update(last); err != nil {
			return err
		}
	}
	upgrade := action.NewUpgrade(helm)
	upgrade.Namespace, upgrade.ResetValues, upgrade.MaxHistory, upgrade.Labels, upgrade.ForceConflicts = a.Record.Namespace, true, 10, labels, true
	upgrade.WaitStrategy, upgrade.WaitForJobs, upgrade.Timeout = kube.StatusWatcherStrategy, true, a.timeout()
	_, err = upgrade.RunWithContext(ctx, a.Record.Name, loaded, values)
	return err
}

// Uninstall removes an add-on's release, if the installer made it.
func (c *Cluster) Uninstall(ctx context.Context, r record.Addon) error {
	helm, last, err := c.helm(r)
	if err != nil || last == nil || last.Labels[ownerLabel] == "" {
		return err
	}
	uninstall := action.NewUninstall(helm)
	uninstall.IgnoreNotFound, uninstall.DeletionPropagation = true, "background"
	uninstall.WaitStrategy, uninstall.Timeout = kube.StatusWatcherStrategy, 5*time.Minute
	// Helm takes no context here. A later run finishes a release that is left half removed.
	ended := make(chan error, 1)
	go func() {
		_, err := uninstall.Run(r.Name)
		ended <- err
	}()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

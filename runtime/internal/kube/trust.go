package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/installer/installer/runtime/internal/snapshot"
)

// Trust is what the API holds of the cluster's keys, or has made with them.
type Trust struct{ Client *Client }

const (
	rootCAName = "kube-root-ca.crt"
	// trustAnnotation, in a template, has the sum of the CAs that its pods were restarted for.
	trustAnnotation = "installer/ca"
)

// PublishCAs tells joining nodes and aggregated API servers to trust exactly these.
func (t Trust) PublishCAs(ctx context.Context, cluster, frontProxy []byte) error {
	if err := t.edit(ctx, metav1.NamespaceSystem, "extension-apiserver-authentication", func(data map[string]string) error {
		data["client-ca-file"], data["requestheader-client-ca-file"] = string(cluster), string(frontProxy)
		return nil
	}); err != nil {
		return err
	}
	// apply makes a missing one again, with the CAs of that time.
	return unlessGone(t.edit(ctx, metav1.NamespacePublic, "cluster-info", func(data map[string]string) error {
		config, err := clientcmd.Load([]byte(data["kubeconfig"]))
		if err != nil {
			return fmt.Errorf("reading cluster-info: %w", err)
		}
		for _, entry := range config.Clusters {
			entry.CertificateAuthorityData = cluster
		}
		text, err := clientcmd.Write(*config)
		data["kubeconfig"] = string(text)
		return err
	}))
}

func (t Trust) edit(ctx context.Context, namespace, name string, change func(map[string]string) error) error {
	maps := t.Client.typed.CoreV1().ConfigMaps(namespace)
	stored, err := maps.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if stored.Data == nil {
		stored.Data = map[string]string{}
	}
	if err := change(stored.Data); err != nil {
		return err
	}
	_, err = maps.Update(ctx, stored, metav1.UpdateOptions{})
	return err
}

// RootCAReached returns nil once the controller manager has put this CA into every namespace that can get pods.
func (t Trust) RootCAReached(ctx context.Context, cluster []byte) error {
	core := t.Client.typed.CoreV1()
	stored, err := core.ConfigMaps("").List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + rootCAName})
	if err != nil {
		return err
	}
	for _, each := range stored.Items {
		if strings.TrimSpace(each.Data["ca.crt"]) == strings.TrimSpace(string(cluster)) {
			continue
		}
		namespace, err := core.Namespaces().Get(ctx, each.Namespace, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if namespace.Status.Phase != corev1.NamespaceTerminating {
			return fmt.Errorf("the controller manager has yet to update %s in %s", rootCAName, each.Namespace)
		}
	}
	return nil
}

// Managed is a workload that a rotation restarts. It is the system's, or else an aggregated API server.
type Managed struct {
	Workload
	System bool
}

func (w Workload) String() string {
	if w.Deployment {
		return w.Namespace + "/deployment/" + w.Name
	}
	return w.Namespace + "/daemonset/" + w.Name
}

// managed lists them, whether or not this cluster has each of the system's.
func (t Trust) managed(ctx context.Context) ([]Managed, error) {
	proxy, flannel := Workload{Namespace: "kube-system", Name: "kube-proxy"}, Workload{Namespace: "kube-flannel", Name: "kube-flannel-ds"}
	all := []Managed{
		{proxy, true}, {Fitting{Workload: proxy}.Copy(), true}, {flannel, true}, {Fitting{Workload: flannel}.Copy(), true},
		{Workload{Namespace: "kube-system", Name: snapshot.EnforcerName, MayLackImage: true}, true},
		{Workload{Namespace: "kube-system", Name: "coredns", Deployment: true}, true},
	}
	servers, err := t.aggregated(ctx)
	for _, w := range servers {
		if !slices.ContainsFunc(all, func(m Managed) bool { return m.String() == w.String() }) {
			all = append(all, Managed{Workload: w})
		}
	}
	return all, err
}

// Restart begins to replace the pods of the managed workloads that were not started for this sum, and lists those that exist.
func (t Trust) Restart(ctx context.Context, sum string) (restarted []Managed, err error) {
	all, err := t.managed(ctx)
	if err != nil {
		return nil, err
	}
	for _, w := range all {
		if err := t.restart(ctx, w, sum); unlessGone(err) != nil {
			return nil, fmt.Errorf("restarting %s: %w", w, err)
		} else if err == nil {
			restarted = append(restarted, w)
		}
	}
	return restarted, nil
}

func (t Trust) restart(ctx context.Context, w Managed, sum string) (err error) {
	apps := t.Client.typed.AppsV1()
	patch := fmt.Appendf(nil, `{"spec": {"template": {"metadata": {"annotations": {%q: %q}}}}}`, trustAnnotation, sum)
	switch {
	case w.Deployment:
		_, err = apps.Deployments(w.Namespace).Patch(ctx, w.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	case !w.System:
		_, err = apps.DaemonSets(w.Namespace).Patch(ctx, w.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	default:
		set, err := apps.DaemonSets(w.Namespace).Get(ctx, w.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		return roll(ctx, t.Client, set, trustAnnotation, sum)
	}
	return err
}

package addon

import (
	"context"
	"fmt"
	"maps"

	releasecommon "helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const releaseNameAnnotation = "meta.helm.sh/release-name"

// released gives the objects of the chart's deployed release, without its hooks, or else what is wrong with the release.
// The chart is not rendered again, which could give new passwords and certificates.
func (c *Cluster) released(ctx context.Context, a *Addon) (objects []*unstructured.Unstructured, fault string, err error) {
	name := "release/" + a.Record.Name
	last, err := c.lastRelease(ctx, a)
	switch {
	case err != nil:
		return nil, "", fmt.Errorf("cannot read %s: %w", name, err)
	case last == nil || last.Info.Status == releasecommon.StatusUninstalled:
		return nil, missing, nil
	case last.Labels[ownerLabel] == "":
		return nil, "was not made by installer", nil
	case last.Info.Status != releasecommon.StatusDeployed:
		return nil, fmt.Sprintf("is %s, not deployed", last.Info.Status), nil
	}
	if objects, err = parse(last.Manifest); err != nil {
		return nil, "", fmt.Errorf("cannot read %s: %w", name, err)
	}
	// Helm adds these on the way to the cluster, and knows its objects by them.
	for _, object := range objects {
		addMetadata(object, "labels", map[string]any{"app.kubernetes.io/managed-by": "Helm"})
		addMetadata(object, "annotations", map[string]any{releaseNameAnnotation: last.Name, "meta.helm.sh/release-namespace": last.Namespace})
	}
	return objects, "", nil
}

func addMetadata(object *unstructured.Unstructured, field string, entries map[string]any) {
	metadata, merged := asMap(object.Object["metadata"]), map[string]any{}
	maps.Copy(merged, asMap(metadata[field]))
	maps.Copy(merged, entries)
	metadata[field] = merged
}

// lastRelease ends with ctx, which Helm's storage does not take.
func (c *Cluster) lastRelease(ctx context.Context, a *Addon) (*release.Release, error) {
	var last *release.Release
	ended := make(chan error, 1)
	go func() {
		var err error
		_, last, err = c.helm(a.Record)
		ended <- err
	}()
	select {
	case err := <-ended:
		return last, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

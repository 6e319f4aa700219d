package addon

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/installer/installer/runtime/internal/record"
)

const (
	concurrentReads = 8
	// pathsShown keeps an object's drift to one short line.
	pathsShown = 3
)

// Drift gives a line for each object of an installed add-on that is missing or was changed, in the add-on's order.
// It only reads, and no line holds a field's value.
func (c *Cluster) Drift(ctx context.Context, a *Addon) ([]Difference, error) {
	objects, fault, err := c.installed(ctx, a)
	if err != nil {
		return nil, err
	} else if fault != "" {
		return []Difference{{"release/" + a.Record.Name, fault}}, nil
	}
	reader, lines, failures := c.newReader(a), make([]Difference, len(objects)), make([]error, len(objects))
	var group errgroup.Group
	group.SetLimit(concurrentReads)
	for i, object := range objects {
		group.Go(func() error {
			if seen, err := reader.inspect(ctx, object); err != nil {
				failures[i] = fmt.Errorf("cannot read %s: %w", a.label(object, objects), err)
			} else if seen.drift != "" {
				lines[i] = Difference{a.label(object, objects), seen.drift}
			}
			return nil
		})
	}
	_ = group.Wait() // The failures are kept in order, so that every run names the same one.
	if err := cmp.Or(failures...); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(lines, func(d Difference) bool { return d.how == "" }), nil
}

// Difference is one object that is not as it was applied.
type Difference struct{ object, how string }

const missing = "is missing"

func (d Difference) String() string { return d.object + " " + d.how }

// Edited says that the object is there, so that a repair undoes what someone did to it.
func (d Difference) Edited() bool { return d.how != missing }

// installed gives the objects that the cluster should hold, or else what is wrong with the chart's release.
func (c *Cluster) installed(ctx context.Context, a *Addon) (objects []*unstructured.Unstructured, fault string, err error) {
	objects = a.objects
	if a.Record.Chart {
		objects, fault, err = c.released(ctx, a)
	}
	// Of an object that is stated twice, the last is what was applied.
	last := map[record.Object]*unstructured.Unstructured{}
	for _, object := range objects {
		last[a.identify(object)] = object
	}
	return slices.DeleteFunc(slices.Clone(objects), func(object *unstructured.Unstructured) bool {
		return object.GetName() == "" || last[a.identify(object)] != object
	}), fault, err
}

// label adds the namespace only where the name is not enough.
func (a *Addon) label(object *unstructured.Unstructured, all []*unstructured.Unstructured) string {
	id := a.identify(object)
	if slices.ContainsFunc(all, func(other *unstructured.Unstructured) bool {
		return other.GetName() == id.Name && other.GetKind() == id.Kind && a.identify(other).Namespace != id.Namespace
	}) {
		return fmt.Sprintf("%s in namespace %s", id, id.Namespace)
	}
	return id.String()
}

// inspection is the state of one object.
type inspection struct {
	// drift completes a sentence about the object, and is empty if there is none.
	drift string
	// client is nil if the kind is gone, and live if the object is.
	client dynamic.ResourceInterface
	live   *unstructured.Unstructured
	owners owners
	comparison
}

// reader reads one add-on's objects. It asks for each API version by itself, since in the mapper's list of all kinds
// an API that does not answer looks like one that is gone.
type reader struct {
	*Cluster
	addon *Addon

	mutex  sync.Mutex
	served map[schema.GroupVersionKind]metav1.APIResource
}

func (c *Cluster) newReader(a *Addon) *reader {
	return &reader{Cluster: c, addon: a, served: map[schema.GroupVersionKind]metav1.APIResource{}}
}

func (r *reader) inspect(ctx context.Context, object *unstructured.Unstructured) (seen inspection, err error) {
	if seen.client, err = r.clientFor(ctx, object); err != nil {
		return seen, err
	} else if seen.client != nil {
		if seen.live, err = seen.client.Get(ctx, object.GetName(), metav1.GetOptions{}); apierrors.IsNotFound(err) {
			seen.live = nil
		} else if err != nil {
			return seen, err
		}
	}
	switch gone := seen.live == nil || seen.live.GetDeletionTimestamp() != nil; {
	case gone && expires(object):
		return seen, nil
	case seen.live == nil:
		seen.drift = missing
		return seen, nil
	case gone:
		seen.drift = "is being deleted"
		return seen, nil
	}
	// Manifests share one field manager, so of two that state an object, the last one applied decides its content.
	if last := seen.live.GetAnnotations()[ownerAnnotation]; !r.addon.Record.Chart && last != "" && last != r.addon.Record.Name {
		return seen, nil
	}
	seen.owners = ownersOf(seen.live, r.addon.Record.Chart)
	seen.comparison = compare(object, seen.live, seen.owners)
	if err := r.allowAutoscaler(ctx, &seen); err != nil {
		return seen, err
	}
	if n := len(seen.paths); n > pathsShown {
		seen.drift = fmt.Sprintf("differs in %s and %d more", strings.Join(seen.paths[:pathsShown], ", "), n-pathsShown)
	} else if n > 0 {
		seen.drift = "differs in " + strings.Join(seen.paths, ", ")
	}
	return seen, nil
}

// expires is true of a Job that the cluster deletes once it has finished.
func expires(object *unstructured.Unstructured) bool {
	return object.GroupVersionKind().GroupKind() == schema.GroupKind{Group: "batch", Kind: "Job"} &&
		asMap(object.Object["spec"])["ttlSecondsAfterFinished"] != nil
}

// allowAutoscaler looks for an autoscaler behind replicas that nobody manages. The API server records no field manager
// for scaling to zero, nor for any scaling after that.
func (r *reader) allowAutoscaler(ctx context.Context, seen *inspection) error {
	at := slices.Index(seen.paths, "spec.replicas")
	if at < 0 || len(seen.owners.at("f:spec").at("f:replicas")) > 0 {
		return nil
	}
	scalers, err := r.typed.AutoscalingV2().HorizontalPodAutoscalers(seen.live.GetNamespace()).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	replicas := asMap(seen.live.Object["spec"])["replicas"]
	for _, scaler := range scalers.Items {
		// A plain autoscaler never scales to zero. KEDA does, and owns an autoscaler for the rest.
		able := !sameScalar(replicas, 0) || len(scaler.OwnerReferences) > 0 || scaler.Spec.MinReplicas != nil && *scaler.Spec.MinReplicas == 0
		if target := scaler.Spec.ScaleTargetRef; able && target.Kind == seen.live.GetKind() && target.Name == seen.live.GetName() {
			seen.paths = slices.Delete(seen.paths, at, at+1)
			delete(asMap(seen.wanted.Object["spec"]), "replicas")
			asMap(seen.reverted.Object["spec"])["replicas"] = replicas
			break
		}
	}
	return nil
}

// clientFor gives nil if the cluster no longer has the object's kind.
func (r *reader) clientFor(ctx context.Context, object *unstructured.Unstructured) (dynamic.ResourceInterface, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	kind := object.GroupVersionKind()
	if _, known := r.served[kind]; !known {
		if err := r.discover(ctx, kind.GroupVersion()); err != nil {
			return nil, err
		}
	}
	resource, known := r.served[kind]
	if !known {
		r.mapper.Reset()
		other, err := r.mapper.RESTMapping(kind.GroupKind())
		if meta.IsNoMatchError(err) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		return nil, fmt.Errorf("the cluster serves its kind as %s, and not as %s", other.GroupVersionKind.GroupVersion(), kind.GroupVersion())
	}
	client := r.dynamic.Resource(kind.GroupVersion().WithResource(resource.Name))
	if resource.Namespaced {
		return client.Namespace(r.addon.identify(object).Namespace), nil
	}
	return client, nil
}

func (r *reader) discover(ctx context.Context, version schema.GroupVersion) error {
	root := "/apis"
	if version.Group == "" {
		root = "/api"
	}
	var list metav1.APIResourceList
	if err := r.typed.Discovery().RESTClient().Get().AbsPath(root, version.String()).Do(ctx).Into(&list); err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	for _, resource := range list.APIResources {
		if !strings.Contains(resource.Name, "/") {
			r.served[version.WithKind(resource.Kind)] = resource
		}
	}
	return nil
}

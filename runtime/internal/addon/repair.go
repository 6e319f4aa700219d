package addon

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"helm.sh/helm/v4/pkg/kube"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/installer/installer/runtime/internal/wait"
)

// revertManager is the field manager of an update that clears the way for an apply.
const revertManager = "installer-revert"

// Repair puts back what Drift reports, and returns once the add-on is ready. It writes no other object, and leaves
// controllers the fields that they have taken over.
func (c *Cluster) Repair(ctx context.Context, a *Addon) error {
	if err := c.repair(ctx, a); err != nil || !a.Record.Chart {
		return err
	}
	return c.awaitAPIServices(ctx, a)
}

func (c *Cluster) repair(ctx context.Context, a *Addon) error {
	deadline := time.Now().Add(a.timeout())
	objects, fault, err := c.installed(ctx, a)
	if err != nil {
		return err
	}
	r := c.newReader(a)
	if fault != "" {
		if err := c.awaitNamespace(ctx, a.Record.Namespace); err != nil {
			return err
		}
		return c.release(ctx, a, func(client *kube.Client) kube.Interface { return sparingClient{client, r.spare(ctx)} })
	}
	if a.Record.Chart {
		if err := wait.For(ctx, time.Minute, func(ctx context.Context) error { return r.restoreCRDs(ctx, objects) }); err != nil {
			return err
		}
	}
	others, err := c.putInOrder(ctx, a, objects, deadline, r.restore)
	if err != nil {
		return err
	} else if a.Record.Chart {
		return c.awaitRelease(ctx, a, objects, deadline)
	}
	return each(ctx, a, others, deadline, c.ready)
}

// restore applies one object again, if it has drifted.
func (r *reader) restore(ctx context.Context, a *Addon, object *unstructured.Unstructured) error {
	seen, err := r.inspect(ctx, object)
	switch {
	case err != nil || seen.drift == "":
		return err
	case seen.client == nil:
		return errors.New("the cluster does not have its kind; install the CustomResourceDefinition")
	case seen.live != nil && seen.live.GetDeletionTimestamp() != nil:
		return fmt.Errorf("it is still being deleted; its finalizers are %v", seen.live.GetFinalizers())
	}
	wanted := object.DeepCopy()
	wanted.SetNamespace("")
	if seen.live != nil {
		wanted = seen.wanted
		// A controller that takes a field from now on makes the apply fail, and the object is read again.
		wanted.SetResourceVersion(seen.live.GetResourceVersion())
	}
	options := metav1.ApplyOptions{FieldManager: manifestManager, Force: true}
	if a.Record.Chart {
		options.FieldManager = helmManager()
		if at := slices.IndexFunc(seen.owners, func(o owner) bool { return o.role == byAddon }); at >= 0 {
			options.FieldManager = seen.owners[at].manager
		}
	} else if seen.live == nil || seen.live.GetAnnotations()[ownerAnnotation] != "" {
		addMetadata(wanted, "annotations", map[string]any{ownerAnnotation: a.Record.Name})
	}
	_, err = seen.client.Apply(ctx, wanted.GetName(), wanted, options)
	if seen.live == nil || !apierrors.IsInvalid(err) {
		return err
	}
	// An apply removes nothing of another manager's, such as the valueFrom that a person put in place of a value.
	reverted, err := seen.client.Update(ctx, seen.reverted, metav1.UpdateOptions{FieldManager: revertManager})
	if apierrors.IsInvalid(err) {
		return fmt.Errorf("%w; delete the object to have it made again", err)
	} else if err != nil {
		return err
	}
	wanted.SetResourceVersion("") // Its controller is about to write the status, and a retry would find no drift to apply.
	if _, err := seen.client.Apply(ctx, reverted.GetName(), wanted, options); err != nil {
		return err
	}
	return wait.For(ctx, 10*time.Second, func(ctx context.Context) error { return seen.dropRevertManager(ctx) })
}

// dropRevertManager leaves the reverted fields to the add-on alone, so that a later version of it can remove them.
func (seen inspection) dropRevertManager(ctx context.Context) error {
	live, err := seen.client.Get(ctx, seen.live.GetName(), metav1.GetOptions{})
	if err != nil {
		return err
	}
	live.SetManagedFields(slices.DeleteFunc(live.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return e.Manager == revertManager }))
	_, err = seen.client.Update(ctx, live, metav1.UpdateOptions{FieldManager: revertManager})
	return err
}

// restoreCRDs creates those of a chart's crds folder that are gone and that its objects need. No release stores them.
func (r *reader) restoreCRDs(ctx context.Context, objects []*unstructured.Unstructured) error {
	loaded, _, err := r.addon.load()
	if err != nil {
		return wait.Final(err)
	}
	for _, file := range loaded.CRDObjects() {
		crds, err := parse(string(file.File.Data))
		if err != nil {
			return wait.Final(fmt.Errorf("%s: %w", file.Filename, err))
		}
		for _, crd := range crds {
			spec := asMap(crd.Object["spec"])
			if !slices.ContainsFunc(objects, func(object *unstructured.Unstructured) bool {
				return spec["group"] == object.GroupVersionKind().Group && asMap(spec["names"])["kind"] == object.GetKind()
			}) {
				continue
			}
			seen, err := r.inspect(ctx, crd)
			if err == nil && seen.client != nil && seen.live == nil {
				_, err = seen.client.Apply(ctx, crd.GetName(), crd, metav1.ApplyOptions{FieldManager: helmManager()})
			} else if err == nil && seen.live != nil && seen.live.GetDeletionTimestamp() != nil {
				err = errors.New("it is still being deleted")
			}
			if err != nil {
				return fmt.Errorf("%s: %w", r.addon.identify(crd), err)
			}
		}
	}
	return nil
}

// awaitRelease waits as Helm does after an install.
func (c *Cluster) awaitRelease(ctx context.Context, a *Addon, objects []*unstructured.Unstructured, deadline time.Time) error {
	var manifests bytes.Buffer
	for _, object := range objects {
		// Helm would wait for an expired Job to come back.
		if expires(object) {
			continue
		}
		text, err := object.MarshalJSON()
		if err != nil {
			return err
		}
		fmt.Fprintf(&manifests, "---\n%s\n", text)
	}
	c.mapper.Reset()
	client := kube.New(access{c, a.Record.Namespace})
	client.SetLogger(quietHelm().Logger().Handler())
	resources, err := client.Build(&manifests, false)
	if err != nil {
		return err
	}
	waiter, err := client.GetWaiterWithOptions(kube.StatusWatcherStrategy, kube.WithWaitContext(ctx))
	if err != nil {
		return err
	}
	return waiter.WaitWithJobs(resources, max(time.Until(deadline), time.Second))
}

// sparingClient keeps Helm, when it makes a lost or failed release again, from taking back controllers' fields.
type sparingClient struct {
	*kube.Client
	spare func(runtime.Object) error
}

func (s sparingClient) Update(original, target kube.ResourceList, options ...kube.ClientUpdateOption) (*kube.Result, error) {
	for _, info := range target {
		if err := s.spare(info.Object); err != nil {
			return &kube.Result{}, fmt.Errorf("%s: %w", info.ObjectName(), err)
		}
	}
	return s.Client.Update(original, target, options...)
}

// spare gives a function that removes from an object the fields that controllers have taken over.
func (r *reader) spare(ctx context.Context) func(runtime.Object) error {
	return func(target runtime.Object) error {
		object, ok := target.(*unstructured.Unstructured)
		if !ok {
			return nil
		}
		seen, err := r.inspect(ctx, object)
		if err == nil && seen.wanted != nil {
			seen.wanted.SetNamespace(object.GetNamespace())
			object.Object = seen.wanted.Object
		}
		return err
	}
}

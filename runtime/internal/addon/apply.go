package addon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/kube"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"

	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/wait"
)

// ownerAnnotation marks the objects that an add-on created. No other is ever deleted.
const ownerAnnotation = "installer/addon"

// Cluster is where add-ons go.
type Cluster struct {
	config    *rest.Config
	typed     kubernetes.Interface
	dynamic   dynamic.Interface
	discovery discovery.CachedDiscoveryInterface
	mapper    *restmapper.DeferredDiscoveryRESTMapper
}

// Connect dials nothing yet.
func Connect(config *rest.Config) (*Cluster, error) {
	typed, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	c := &Cluster{config: config, typed: typed, discovery: memory.NewMemCacheClient(typed.Discovery())}
	c.mapper = restmapper.NewDeferredDiscoveryRESTMapper(c.discovery)
	c.dynamic, err = dynamic.NewForConfig(config)
	return c, err
}

// Apply installs or updates an add-on, and returns once it is ready.
func (c *Cluster) Apply(ctx context.Context, a *Addon) error {
	if a.Record.Chart {
		if err := c.awaitNamespace(ctx, a.Record.Namespace); err != nil {
			return err
		}
		if err := c.release(ctx, a, func(client *kube.Client) kube.Interface { return client }); err != nil {
			return err
		}
		return c.awaitAPIServices(ctx, a)
	}
	deadline := time.Now().Add(a.timeout())
	others, err := c.putInOrder(ctx, a, a.objects, deadline, c.apply)
	if err != nil {
		return err
	}
	return each(ctx, a, others, deadline, c.ready)
}

// objectAction is one try at something for one object.
type objectAction func(context.Context, *Addon, *unstructured.Unstructured) error

// each goes on past an object that must wait, since what it waits for may come after it.
func each(ctx context.Context, a *Addon, objects []*unstructured.Unstructured, deadline time.Time, do objectAction) error {
	return wait.For(ctx, time.Until(deadline).Round(time.Second), func(ctx context.Context) (first error) {
		var left []*unstructured.Unstructured
		for _, object := range objects {
			err := do(ctx, a, object)
			if err == nil {
				continue
			}
			if err = fmt.Errorf("%s: %w", a.identify(object), err); hopeless(err) {
				return wait.Final(err)
			}
			left = append(left, object)
			if first == nil {
				first = err
			}
		}
		objects = left
		return first
	})
}

// putInOrder calls put for each object after those that it needs, and gives the ones that are yet to be awaited.
func (c *Cluster) putInOrder(ctx context.Context, a *Addon, objects []*unstructured.Unstructured, deadline time.Time, put objectAction) ([]*unstructured.Unstructured, error) {
	var foundations, middle, gates []*unstructured.Unstructured
	for _, object := range objects {
		switch id := a.identify(object); {
		case id.Foundation():
			foundations = append(foundations, object)
		case isWebhook(object) || isAPIService(object):
			// Applied any sooner, they could turn away the very pods that are to answer them.
			gates = append(gates, object)
		default:
			middle = append(middle, object)
		}
	}
	if err := each(ctx, a, foundations, deadline, put); err != nil {
		return nil, err
	}
	if err := c.awaitNamespace(ctx, a.Record.Namespace); err != nil {
		return nil, err
	}
	if err := each(ctx, a, foundations, deadline, c.ready); err != nil {
		return nil, err
	}
	// An object of one of the add-on's own kinds must pass the add-on's own webhooks.
	own := func(object *unstructured.Unstructured) bool {
		return slices.ContainsFunc(foundations, func(crd *unstructured.Unstructured) bool {
			group, _, _ := unstructured.NestedString(crd.Object, "spec", "group")
			return group != "" && group == object.GroupVersionKind().Group
		})
	}
	custom := slices.DeleteFunc(slices.Clone(middle), func(object *unstructured.Unstructured) bool { return !own(object) })
	middle = slices.DeleteFunc(middle, own)
	others := slices.Concat(middle, gates)
	if err := each(ctx, a, others, deadline, put); err != nil {
		return nil, err
	}
	return others, each(ctx, a, custom, deadline, put)
}

var errFailed = errors.New("it has failed")

func hopeless(err error) bool {
	// A webhook that does not answer yet gives an internal error. Forbidden may pass, as when a ServiceAccount is yet to be made.
	return errors.Is(err, errFailed) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || strings.Contains(err.Error(), "failed to create typed patch object")
}

func (c *Cluster) awaitNamespace(ctx context.Context, name string) error {
	return wait.For(ctx, time.Minute, func(ctx context.Context) error { return c.ensureNamespace(ctx, name) })
}

// ensureNamespace reads first, since even a needless create must pass the webhooks, which may be what is to be repaired.
func (c *Cluster) ensureNamespace(ctx context.Context, name string) error {
	live, err := c.typed.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
	if err == nil && live.DeletionTimestamp != nil {
		return fmt.Errorf("namespace %s is still being deleted", name)
	} else if !apierrors.IsNotFound(err) {
		return err
	}
	_, err = c.typed.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// resource also gives the namespace that the object really has: none, if its kind has none.
func (c *Cluster) resource(id record.Object, versions ...string) (dynamic.ResourceInterface, string, error) {
	mapping, err := c.mapper.RESTMapping(schema.GroupKind{Group: id.Group, Kind: id.Kind}, versions...)
	if err != nil {
		c.mapper.Reset()
		return nil, "", err
	}
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		id.Namespace = ""
	}
	return c.dynamic.Resource(mapping.Resource).Namespace(id.Namespace), id.Namespace, nil
}

func (c *Cluster) apply(ctx context.Context, a *Addon, object *unstructured.Unstructured) error {
	if object.GetName() == "" {
		return fmt.Errorf("%w: an object with generateName cannot be applied twice; give it a name", errFailed)
	}
	client, namespace, err := c.resource(a.identify(object), object.GroupVersionKind().Version)
	if err != nil {
		return err
	}
	object = object.DeepCopy()
	object.SetNamespace(namespace)
	live, err := client.Get(ctx, object.GetName(), metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	if err != nil || live.GetAnnotations()[ownerAnnotation] != "" {
		if annotations, _, _ := unstructured.NestedFieldNoCopy(object.Object, "metadata", "annotations"); annotations == nil {
			object.SetAnnotations(map[string]string{})
		}
		if err := unstructured.SetNestedField(object.Object, a.Record.Name, "metadata", "annotations", ownerAnnotation); err != nil {
			return fmt.Errorf("%w: its annotations are not a map", errFailed)
		}
	}
	data, err := object.MarshalJSON()
	if err == nil {
		_, err = client.Patch(ctx, object.GetName(), types.ApplyPatchType, data, metav1.PatchOptions{FieldManager: manifestManager, Force: new(true)})
	}
	return err
}

// Prune deletes those of the objects that the named add-on created, the last first, unless keep names them too.
// Namespaces and CRDs stay, since the users' own objects would go with them.
func (c *Cluster) Prune(ctx context.Context, name string, objects, keep []record.Object) error {
	for _, id := range slices.Backward(objects) {
		if id.Foundation() {
			continue
		}
		err := wait.For(ctx, time.Minute, func(ctx context.Context) error {
			client, namespace, err := c.resource(id)
			if meta.IsNoMatchError(err) {
				return nil
			} else if err != nil {
				return err
			}
			if slices.ContainsFunc(keep, func(k record.Object) bool {
				return k.Group == id.Group && k.Kind == id.Kind && k.Name == id.Name && (namespace == "" || k.Namespace == namespace)
			}) {
				return nil
			}
			live, err := client.Get(ctx, id.Name, metav1.GetOptions{})
			if err == nil && live.GetAnnotations()[ownerAnnotation] == name {
				err = client.Delete(ctx, id.Name, metav1.DeleteOptions{
					Preconditions: metav1.NewUIDPreconditions(string(live.GetUID())), PropagationPolicy: new(metav1.DeletePropagationBackground),
				})
			}
			if apierrors.IsNotFound(err) {
				return nil
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("%s: %w", id, err)
		}
	}
	return nil
}

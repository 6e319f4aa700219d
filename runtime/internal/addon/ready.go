package addon

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	admission "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/installer/installer/runtime/internal/wait"
)

func isWebhook(object *unstructured.Unstructured) bool {
	return object.GroupVersionKind().Group == admission.GroupName && strings.HasSuffix(object.GetKind(), "WebhookConfiguration")
}

// ready judges CRDs, workloads, webhooks and APIServices. Any other object is ready once it is stored.
func (c *Cluster) ready(ctx context.Context, a *Addon, object *unstructured.Unstructured) error {
	id := a.identify(object)
	judged := []string{"/Pod", "apps/Deployment", "apps/DaemonSet", "apps/StatefulSet", "apps/ReplicaSet", "batch/Job", "apiextensions.k8s.io/CustomResourceDefinition"}
	if isWebhook(object) {
		return c.webhooksAnswer(ctx, object)
	} else if !isAPIService(object) && !slices.Contains(judged, id.Group+"/"+id.Kind) {
		return nil
	}
	client, _, err := c.resource(id, object.GroupVersionKind().Version)
	if err != nil {
		return err
	}
	live, err := client.Get(ctx, id.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) && id.Kind == "Job" {
		return nil // Its time to live after finishing is over.
	} else if err != nil {
		return err
	}
	if isAPIService(object) {
		return available(live)
	}
	result, err := status.Compute(live)
	switch {
	case err != nil:
		return err
	case result.Status == status.FailedStatus && id.Kind == "Job":
		return fmt.Errorf("%w: %s; delete the Job to have it run again", errFailed, result.Message)
	case result.Status != status.CurrentStatus:
		return errors.New(result.Message)
	}
	if completed, _, _ := unstructured.NestedString(live.Object, "status", "completionTime"); id.Kind == "Job" && completed == "" {
		return errors.New("it has not completed")
	}
	return nil
}

// backed is false for a Service that only names something outside, and fails for one that has no ready pod.
func (c *Cluster) backed(ctx context.Context, ref *admission.ServiceReference) (bool, error) {
	service, err := c.typed.CoreV1().Services(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if err != nil || service.Spec.ExternalName != "" {
		return false, err
	}
	list, err := c.typed.DiscoveryV1().EndpointSlices(ref.Namespace).List(ctx, metav1.ListOptions{LabelSelector: "kubernetes.io/service-name=" + ref.Name})
	if err != nil {
		return false, err
	}
	for _, slice := range list.Items {
		for _, endpoint := range slice.Endpoints {
			if ready := endpoint.Conditions.Ready; ready == nil || *ready {
				return true, nil
			}
		}
	}
	return false, errors.New("its Service has no ready pod")
}

// webhooksAnswer calls each webhook's Service from the API server. Any answer will do, since the request is no review.
func (c *Cluster) webhooksAnswer(ctx context.Context, object *unstructured.Unstructured) error {
	var config admission.ValidatingWebhookConfiguration // The mutating kind has the same clientConfig.
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &config); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	for _, hook := range config.Webhooks {
		service, port := hook.ClientConfig.Service, int32(443)
		if service == nil {
			continue
		} else if service.Port != nil {
			port = *service.Port
		}
		// Without this, the API server's own "not found" would pass for the webhook's answer.
		if backed, err := c.backed(ctx, service); err != nil {
			return fmt.Errorf("the webhook %s does not answer: %w", hook.Name, err)
		} else if !backed {
			continue
		}
		if err := c.serviceAnswers(ctx, service, port); err != nil {
			return fmt.Errorf("the webhook %s does not answer: %w", hook.Name, err)
		}
	}
	return nil
}

// serviceAnswers takes the status from the error, since the client's result has none for an answer in plain text.
func (c *Cluster) serviceAnswers(ctx context.Context, service *admission.ServiceReference, port int32) error {
	err := c.typed.CoreV1().RESTClient().Get().Namespace(service.Namespace).Resource("services").
		Name(fmt.Sprintf("https:%s:%d", service.Name, port)).SubResource("proxy").MaxRetries(0).Do(ctx).Error()
	gatewayFailures := []int32{http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout}
	if answer, answered := errors.AsType[*apierrors.StatusError](err); answered && !slices.Contains(gatewayFailures, answer.Status().Code) {
		return nil
	}
	return err
}

func isAPIService(object *unstructured.Unstructured) bool {
	return object.GroupVersionKind().GroupKind() == schema.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}
}

// available judges an APIService. Until then, every client's discovery fails in part, and no namespace can be deleted.
func available(live *unstructured.Unstructured) error {
	conditions, _ := asMap(live.Object["status"])["conditions"].([]any)
	for _, entry := range conditions {
		if condition := asMap(entry); condition["type"] == "Available" && condition["status"] == "True" {
			return nil
		} else if condition["type"] == "Available" {
			return fmt.Errorf("it is not available: %v", condition["message"])
		}
	}
	return errors.New("it is not available yet")
}

// awaitAPIServices is for a chart, of which Helm awaits only the rest.
func (c *Cluster) awaitAPIServices(ctx context.Context, a *Addon) error {
	return wait.For(ctx, a.timeout(), func(ctx context.Context) error {
		objects, _, err := c.released(ctx, a)
		for _, object := range objects {
			if !isAPIService(object) {
				continue
			}
			if err := c.ready(ctx, a, object); err != nil {
				return fmt.Errorf("%s: %w", a.identify(object), err)
			}
		}
		return err
	})
}

// Package kube is what the installer asks of the Kubernetes API, through connections that the caller makes.
package kube

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/installer/installer/internal/vip"
	"github.com/installer/installer/runtime/internal/render"
)

// Client talks to whichever API server its dial function reaches.
type Client struct {
	typed   kubernetes.Interface
	dynamic dynamic.Interface
	config  *rest.Config
}

const fieldManager = "installer"

func asInstaller() metav1.ApplyOptions {
	return metav1.ApplyOptions{FieldManager: fieldManager, Force: true}
}

// New makes a client. Closing a connection that dial made moves the client to the next.
func New(config *tls.Config, dial func(context.Context) (net.Conn, error)) (*Client, error) {
	client := &http.Client{Transport: &http.Transport{
		DialContext:     func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
		TLSClientConfig: config.Clone(), TLSHandshakeTimeout: 10 * time.Second, ForceAttemptHTTP2: true,
		// One connection carries every request: each may cost an SSH session.
		MaxConnsPerHost: 1,
		HTTP2:           &http.HTTP2Config{SendPingTimeout: 5 * time.Second, PingTimeout: 10 * time.Second},
	}}
	// Every API server's certificate holds the name "kubernetes".
	settings := &rest.Config{Host: "https://kubernetes", QPS: -1, UserAgent: "installer", WarningHandler: rest.NoWarnings{}}
	typed, err := kubernetes.NewForConfigAndClient(settings, client)
	if err != nil {
		return nil, err
	}
	untyped, err := dynamic.NewForConfigAndClient(settings, client)
	shared := rest.CopyConfig(settings)
	shared.Transport = client.Transport
	return &Client{typed, untyped, shared}, err
}

// Ready asks the API server whether it is ready, and names the checks that fail.
func (c *Client) Ready(ctx context.Context) error {
	body, err := c.typed.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).DoRaw(ctx)
	var failing []string
	for line := range strings.Lines(string(body)) {
		if check, failed := strings.CutPrefix(line, "[-]"); failed {
			name, _, _ := strings.Cut(check, " ")
			failing = append(failing, name)
		}
	}
	if len(failing) > 0 {
		return fmt.Errorf("the API server is not ready: %s", strings.Join(failing, ", "))
	}
	if err != nil {
		return fmt.Errorf("the API server does not answer: %w", err)
	}
	return nil
}

// Apply applies YAML documents of built-in kinds, server-side and in order.
func (c *Client) Apply(ctx context.Context, manifests []byte) error {
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(manifests)); ; {
		var object unstructured.Unstructured
		if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
		if _, err := c.dynamic.Resource(resource).Namespace(object.GetNamespace()).Apply(ctx, object.GetName(), &object, asInstaller()); err != nil {
			return fmt.Errorf("applying %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
}

// Published gives the masters that the VIP pods follow, or none if there is no usable list.
func (c *Client) Published(ctx context.Context) ([]netip.Addr, error) {
	stored, err := c.typed.CoreV1().ConfigMaps(vip.ConfigMapNamespace).Get(ctx, vip.ConfigMapName, metav1.GetOptions{})
	if err != nil {
		return nil, unlessGone(err)
	}
	var masters vip.Masters
	_ = json.Unmarshal([]byte(stored.Data[vip.ConfigMapKey]), &masters) // A damaged list is an empty one, and is published anew.
	return masters.Addresses, nil
}

// Publish tells the VIP pods who the masters are.
func (c *Client) Publish(ctx context.Context, masters []netip.Addr) error {
	list := corev1apply.ConfigMap(vip.ConfigMapName, vip.ConfigMapNamespace).
		WithData(map[string]string{vip.ConfigMapKey: string(render.Masters(masters))})
	_, err := c.typed.CoreV1().ConfigMaps(vip.ConfigMapNamespace).Apply(ctx, list, asInstaller())
	return err
}

// RevokeTokens deletes the bootstrap tokens that bear this description.
func (c *Client) RevokeTokens(ctx context.Context, description string) error {
	secrets := c.typed.CoreV1().Secrets(metav1.NamespaceSystem)
	tokens, err := secrets.List(ctx, metav1.ListOptions{FieldSelector: "type=bootstrap.kubernetes.io/token"})
	if err != nil {
		return err
	}
	for _, token := range tokens.Items {
		if string(token.Data["description"]) == description {
			err = errors.Join(err, unlessGone(secrets.Delete(ctx, token.Name, metav1.DeleteOptions{})))
		}
	}
	return err
}

func unlessGone(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

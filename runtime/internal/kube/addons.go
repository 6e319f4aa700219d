package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/rest"

	"github.com/installer/installer/runtime/internal/record"
)

// Add-ons are remembered in Secrets, since a digest of their values would let a weak password be guessed.
const (
	addonType   = "installer/addon"
	addonPrefix = "installer-addon-"
	addonKey    = "addon.json"
)

// Config lets another library reach the API over this client's connections.
func (c *Client) Config() *rest.Config { return rest.CopyConfig(c.config) }

// Addons lists the add-ons that the cluster has, the oldest first.
func (c *Client) Addons(ctx context.Context) ([]record.Addon, error) {
	list, err := c.typed.CoreV1().Secrets(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{FieldSelector: "type=" + addonType})
	if err != nil {
		return nil, err
	}
	var addons []record.Addon
	for _, secret := range list.Items {
		// The planner refuses a newer format. A damaged record counts as none, and is written anew.
		var a record.Addon
		if json.Unmarshal(secret.Data[addonKey], &a) == nil || a.Format > record.Format {
			addons = append(addons, a)
		}
	}
	slices.SortStableFunc(addons, func(a, b record.Addon) int { return cmp.Compare(a.Serial, b.Serial) })
	return addons, nil
}

// SaveAddon stores an add-on's record.
func (c *Client) SaveAddon(ctx context.Context, a record.Addon) error {
	a.Format = record.Format
	data, err := json.Marshal(a)
	if err != nil {
		return err
	}
	secret := corev1apply.Secret(addonPrefix+a.Name, metav1.NamespaceSystem).WithType(addonType).WithData(map[string][]byte{addonKey: data})
	if _, err = c.typed.CoreV1().Secrets(metav1.NamespaceSystem).Apply(ctx, secret, asInstaller()); err != nil {
		return fmt.Errorf("storing the add-on's record: %w", err)
	}
	return nil
}

// ForgetAddon deletes an add-on's record.
func (c *Client) ForgetAddon(ctx context.Context, name string) error {
	return unlessGone(c.typed.CoreV1().Secrets(metav1.NamespaceSystem).Delete(ctx, addonPrefix+name, metav1.DeleteOptions{}))
}

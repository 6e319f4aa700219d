package kube

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/wait"
)

// Reboots are remembered in a Secret, since the digest of a command would let a weak password in it be guessed.
const (
	rebootsName = "installer-reboots"
	rebootsKey  = "reboots.json"
)

// Reboots gives the rolling reboots that have not ended.
func (c *Client) Reboots(ctx context.Context) (record.Reboots, error) {
	_, reboots, err := c.storedReboots(ctx)
	return reboots, err
}

// storedReboots gives a Secret with no version if there is none.
func (c *Client) storedReboots(ctx context.Context) (*corev1.Secret, record.Reboots, error) {
	secret, err := c.typed.CoreV1().Secrets(metav1.NamespaceSystem).Get(ctx, rebootsName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: rebootsName}, Type: "installer/reboots"}, record.Reboots{}, nil
	}
	if err != nil {
		return nil, record.Reboots{}, err
	}
	reboots, err := record.DecodeReboots(secret.Data[rebootsKey])
	if err != nil {
		return nil, reboots, wait.Final(err)
	}
	return secret, reboots, nil
}

// EditReboots changes them, and fails if another lane has done so meanwhile. With the last round, the Secret goes.
func (c *Client) EditReboots(ctx context.Context, change func(record.Reboots) record.Reboots) error {
	secret, reboots, err := c.storedReboots(ctx)
	if err != nil {
		return err
	}
	secrets := c.typed.CoreV1().Secrets(metav1.NamespaceSystem)
	if reboots = change(reboots); len(reboots.Rounds) == 0 {
		return unlessGone(secrets.Delete(ctx, rebootsName, metav1.DeleteOptions{}))
	}
	data, err := json.Marshal(reboots)
	if err != nil {
		return err
	}
	secret.Data = map[string][]byte{rebootsKey: data}
	if secret.ResourceVersion == "" {
		_, err = secrets.Create(ctx, secret, metav1.CreateOptions{})
	} else {
		_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
	}
	return err
}

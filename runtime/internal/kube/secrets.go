package kube

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"

	"github.com/installer/installer/runtime/internal/wait"
)

const (
	secretsPage    = 500
	rewritesAtOnce = 8
	// rewriteLimit covers an API server's restart.
	rewriteLimit = time.Minute
)

// RewriteSecrets sends each Secret a patch that changes nothing. The API server stores one again if another key than its first
// has opened it. No Secret's content comes to this machine, and none of a concurrent write is lost.
func (t Trust) RewriteSecrets(ctx context.Context) error {
	client, err := metadata.NewForConfig(t.Client.Config())
	if err != nil {
		return err
	}
	secrets := client.Resource(corev1.SchemeGroupVersion.WithResource("secrets"))
	// All names come first, since a list cannot be continued after etcd's next compaction.
	var all []types.NamespacedName
	for options, more := (metav1.ListOptions{Limit: secretsPage}), true; more; more = options.Continue != "" {
		page, err := wait.Value(ctx, rewriteLimit, func(ctx context.Context) (*metav1.PartialObjectMetadataList, error) {
			return secrets.List(ctx, options)
		})
		if err != nil {
			return fmt.Errorf("listing the Secrets: %w", err)
		}
		for _, secret := range page.Items {
			all = append(all, types.NamespacedName{Namespace: secret.Namespace, Name: secret.Name})
		}
		options.Continue = page.Continue
	}
	group, writing := errgroup.WithContext(ctx)
	group.SetLimit(rewritesAtOnce)
	for i, name := range all {
		if i%100 == 0 {
			wait.Report(ctx, fmt.Sprintf("%d of %d", i, len(all)))
		}
		group.Go(func() error {
			return wait.For(writing, rewriteLimit, func(ctx context.Context) error {
				_, err := secrets.Namespace(name.Namespace).Patch(ctx, name.Name, types.MergePatchType, []byte("{}"), metav1.PatchOptions{})
				if unlessGone(err) == nil {
					return nil
				}
				err = fmt.Errorf("the Secret %s: %w", name, err)
				if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
					return wait.Final(err)
				}
				return err
			})
		})
	}
	return group.Wait()
}

package step

import (
	"context"
	"errors"
	"time"

	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/wait"
)

// authorizerLag is how long an API server may take to learn that a binding has gone.
const authorizerLag = 10 * time.Second

// RevokeAdmins shuts admin kubeconfigs out.
type RevokeAdmins struct {
	Names []string
	// Revoked is what the record holds afterwards.
	Revoked []record.Revoked
}

func (RevokeAdmins) Kind() plan.Kind             { return plan.Kind{Name: "revoke-admins"} }
func (a RevokeAdmins) Describe(plan.Node) string { return "revoke " + lists.Join(a.Names) }

// Do goes on if the record cannot be saved, which only a restore would miss.
func (a RevokeAdmins) Do(ctx context.Context, t *Target) error {
	t.Records.change(func() { t.Records.record.Revoked = a.Revoked })
	err := errors.Join(t.Records.save(ctx, t.Hosts), RevokeAgain{a.Names}.Do(ctx, t))
	for _, name := range a.Names {
		err = errors.Join(err, wait.For(ctx, authorizerLag, func(ctx context.Context) error { return t.Admins.ShutOut(ctx, name) }))
	}
	return err
}

// RevokeAgain deletes the bindings that restored data may have for admins who were revoked since.
type RevokeAgain struct{ Names []string }

func (RevokeAgain) Kind() plan.Kind           { return plan.Kind{Name: "revoke-again"} }
func (RevokeAgain) Describe(plan.Node) string { return "keep the revoked admin kubeconfigs out" }

func (a RevokeAgain) Do(ctx context.Context, t *Target) error {
	for _, name := range a.Names {
		if err := call(ctx, func(ctx context.Context) error { return t.Admins.Revoke(ctx, name) }); err != nil {
			return err
		}
	}
	return nil
}

// ForgetOldAdmins deletes the bindings of the admin kubeconfigs that went with the old CA.
type ForgetOldAdmins struct{ resumes }

func (ForgetOldAdmins) Kind() plan.Kind { return plan.Kind{Name: "forget-old-admins"} }
func (ForgetOldAdmins) Describe(plan.Node) string {
	return "forget the admin kubeconfigs of the old CA"
}

func (ForgetOldAdmins) Do(ctx context.Context, t *Target) error {
	return call(ctx, func(ctx context.Context) error { return t.Admins.ForgetOthers(ctx, t.Keys.Fingerprint()) })
}

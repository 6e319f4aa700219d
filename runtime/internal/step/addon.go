package step

import (
	"context"

	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
)

func (t *Target) saveAddon(ctx context.Context, a record.Addon) error {
	return call(ctx, func(ctx context.Context) error { return t.Addons.Save(ctx, a) })
}

// ApplyAddon installs or updates an add-on. Its record says that it is changing until that has worked.
type ApplyAddon struct {
	// Addon is the record as it is, with the new objects too, and Digest is what it gets afterwards.
	Addon  record.Addon
	Digest string
}

func (a ApplyAddon) Kind() plan.Kind {
	return plan.Kind{Name: "apply-addon", Asked: true, Subject: a.Addon.Name}
}

func (a ApplyAddon) Describe(plan.Node) string {
	if a.Addon.Digest != "" {
		return "update the add-on " + a.Addon.Name
	}
	return "install the add-on " + a.Addon.Name
}

func (a ApplyAddon) Remedy(plan.Node) string {
	where := "-A" // A manifest's objects may name any namespace.
	if a.Addon.Chart {
		where = "-n " + a.Addon.Namespace
	}
	return "see kubectl get pods,events " + where + " and fix the cause, or raise the add-on's timeout" + again
}

func (a ApplyAddon) Do(ctx context.Context, t *Target) error {
	a.Addon.Changing = true
	if err := t.saveAddon(ctx, a.Addon); err != nil {
		return err
	}
	if err := t.Addons.Apply(ctx, a.Addon.Name); err != nil {
		return err
	}
	a.Addon.Digest, a.Addon.Changing = a.Digest, false
	return t.saveAddon(ctx, a.Addon)
}

// RepairAddon puts back the objects of an add-on that others have changed or deleted.
type RepairAddon struct{ ApplyAddon }

func (a RepairAddon) Describe(plan.Node) string { return "repair the add-on " + a.Addon.Name }
func (a RepairAddon) Do(ctx context.Context, t *Target) error {
	return t.Addons.Repair(ctx, a.Addon.Name)
}

// TrimAddon deletes the objects that an add-on no longer has, unless another add-on keeps them.
type TrimAddon struct {
	// Addon is the record afterwards.
	Addon         record.Addon
	Objects, Keep []record.Object
}

func (a TrimAddon) Kind() plan.Kind {
	return plan.Kind{Name: "trim-addon", Asked: true, Subject: a.Addon.Name}
}
func (a TrimAddon) Describe(plan.Node) string { return "prune the add-on " + a.Addon.Name }

func (a TrimAddon) Do(ctx context.Context, t *Target) error {
	if err := t.Addons.Remove(ctx, a.Addon, a.Objects, a.Keep); err != nil {
		return err
	}
	return t.saveAddon(ctx, a.Addon)
}

// RemoveAddon deletes an add-on, but for the objects that another keeps.
type RemoveAddon struct {
	Addon record.Addon
	Keep  []record.Object
}

func (a RemoveAddon) Kind() plan.Kind {
	return plan.Kind{Name: "remove-addon", Asked: true, Subject: a.Addon.Name}
}
func (a RemoveAddon) Describe(plan.Node) string { return "remove the add-on " + a.Addon.Name }

func (a RemoveAddon) Do(ctx context.Context, t *Target) error {
	if err := t.Addons.Remove(ctx, a.Addon, a.Addon.Objects, a.Keep); err != nil {
		return err
	}
	return call(ctx, func(ctx context.Context) error { return t.Addons.Forget(ctx, a.Addon.Name) })
}

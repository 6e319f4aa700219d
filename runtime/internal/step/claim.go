package step

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
)

// CreatePKI makes a new cluster's ID, CAs and keys, in memory.
type CreatePKI struct{}

func (CreatePKI) Kind() plan.Kind           { return plan.Kind{Name: "create-pki"} }
func (CreatePKI) Describe(plan.Node) string { return "make the CAs and keys" }

func (CreatePKI) Do(_ context.Context, t *Target) error {
	access, err := t.NewAccess()
	if err != nil {
		return err
	}
	t.Access = access
	t.Records.change(func() {
		identity := &t.Records.record.Cluster
		// A first try that stored its ID but no CA keeps that ID, so that its hosts stay ours.
		identity.ID = cmp.Or(identity.ID, strings.ToLower(rand.Text()))
		identity.Name, identity.CA = t.Name, t.Keys.Fingerprint()
	})
	return nil
}

// Claim writes the host's record before anything else, and gives a master what it needs to lead a later run.
type Claim struct {
	// Fresh says that the host has no record yet.
	Fresh bool
	// Keys says that a master gets the shared keys.
	Keys bool
}

func (Claim) Kind() plan.Kind             { return plan.Kind{Name: "claim", Bounded: true} }
func (Claim) Describe(n plan.Node) string { return "record the host as " + n.Name }

func (a Claim) Do(ctx context.Context, t *Target) error {
	files := []render.File{t.Records.hostFile(t.Node)}
	var places []string
	if a.Fresh {
		places = labelled("place", render.Places(t.Node.Record))
	}
	if !t.Node.Master {
		return t.Host.Send(ctx, "write", files, places...)
	}
	files = append(files, clusterFile(t.Records.Cluster()))
	if a.Keys {
		files = append(files, t.Keys.Files()...)
	}
	if err := t.Host.Send(ctx, "write", files, places...); err != nil {
		return err
	}
	t.Records.addKeeper(t.Node.ID)
	return nil
}

// RecordFiles adds to a host's record the files that it is about to get, and leaves the host the cluster's and the address that it has.
type RecordFiles struct{ Record record.Host }

func (RecordFiles) Kind() plan.Kind           { return plan.Kind{Name: "record-files", Bounded: true} }
func (RecordFiles) Describe(plan.Node) string { return "record the files that it is to get" }

func (a RecordFiles) Do(ctx context.Context, t *Target) error {
	a.Record.Files, a.Record.Folders = t.Node.Record.Files, t.Node.Record.Folders
	return t.Host.Send(ctx, "write", []render.File{{Path: record.HostPath, Mode: 0o600, Data: record.Encode(a.Record)}})
}

// NoteFiles has the host remember the content of files, so that a later edit shows.
type NoteFiles struct{ Paths []string }

func (NoteFiles) Kind() plan.Kind { return plan.Kind{Name: "note-files", Bounded: true} }

func (a NoteFiles) Describe(plan.Node) string {
	return fmt.Sprintf("note the content of %d files", len(a.Paths))
}

func (a NoteFiles) Do(ctx context.Context, t *Target) error {
	if len(a.Paths) == 0 {
		return nil
	}
	return t.Host.Send(ctx, "write", nil, labelled("made", a.Paths)...)
}

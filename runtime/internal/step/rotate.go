package step

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// resumes is the remedy of a rotation's steps.
type resumes struct{}

func (resumes) Remedy(plan.Node) string {
	return "see installer status and fix the cause" + again + "; it goes on from this stage"
}

// saveKeys stores a change to what the record says of the keys, and makes the run work with them as they then are.
func (t *Target) saveKeys(ctx context.Context, edit func(*record.Keys)) error {
	keys := t.Records.Cluster().Keys
	// The plan and the snapshot share it.
	if keys.Rotation != nil {
		keys.Rotation = new(*keys.Rotation)
	}
	edit(&keys)
	t.Records.change(func() { t.Records.record.Keys = keys })
	if err := t.Records.save(ctx, t.Hosts); err != nil {
		return err
	}
	access, err := t.Keyring.Follow(keys)
	if err == nil {
		t.Access = access
	}
	return err
}

func now() time.Time { return time.Now().UTC().Truncate(time.Second) }

// MakeKeys begins a rotation. The record names the new keys before any master has them, so that none passes for damage.
type MakeKeys struct {
	resumes
	Of record.KeyKind
	// OwnCA is the subject of the file's own CA, if that is to be the cluster's.
	OwnCA string
}

func (MakeKeys) Kind() plan.Kind { return plan.Kind{Name: "make-keys"} }

func (a MakeKeys) Describe(plan.Node) string {
	if a.OwnCA != "" {
		return "take the CA " + a.OwnCA + ", and make new ones for etcd and the front proxy"
	}
	return "make the new " + a.Of.Noun()
}

func (a MakeKeys) Do(ctx context.Context, t *Target) error {
	fresh, err := t.Keyring.Add(a.Of)
	if err != nil {
		return err
	}
	return t.saveKeys(ctx, func(keys *record.Keys) {
		keys.Rotation = &record.Rotation{Of: a.Of, Stage: record.Trust, New: fresh, Began: now()}
		if a.Of == record.CAs {
			keys.CAs = append(lists.Filter(keys.CAs, func(ca string) bool { return ca != fresh[0] }), fresh[0])
		}
	})
}

// BeginStage moves the rotation on. From then on, whatever writes a master's keys writes those of this stage.
type BeginStage struct {
	resumes
	Stage record.Stage
}

func (BeginStage) Kind() plan.Kind             { return plan.Kind{Name: "begin-stage"} }
func (a BeginStage) Describe(plan.Node) string { return "record the stage " + string(a.Stage) }

func (a BeginStage) Do(ctx context.Context, t *Target) (err error) {
	stored := t.Records.Cluster().Keys
	bridges := []byte(stored.Bridges)
	if r := stored.Rotation; r.Of == record.CAs && r.Stage == record.Trust && a.Stage != record.Trust {
		if bridges, err = t.Keys.BridgesTo(r.New[0]); err != nil {
			return err
		}
	}
	return t.saveKeys(ctx, func(keys *record.Keys) { keys.Rotation.Stage, keys.Bridges = a.Stage, string(bridges) })
}

// EndRotation comes last, so that until all has worked the same command goes on with the rotation, and begins no other.
type EndRotation struct{ resumes }

func (EndRotation) Kind() plan.Kind           { return plan.Kind{Name: "end-rotation"} }
func (EndRotation) Describe(plan.Node) string { return "record that the rotation has ended" }

func (EndRotation) Do(ctx context.Context, t *Target) error {
	return t.saveKeys(ctx, func(keys *record.Keys) {
		rotated := map[record.KeyKind]record.Ended{}
		maps.Copy(rotated, keys.Rotated)
		rotated[keys.Rotation.Of] = record.Ended{At: now(), New: keys.Rotation.New}
		keys.Rotated, keys.Rotation = rotated, nil
	})
}

// RotateKeys is the update that gives a running host the keys of the present stage.
type RotateKeys struct {
	Update
	// Stage is empty outside a rotation.
	Stage record.Stage
}

func (a *RotateKeys) Kind() plan.Kind         { return plan.Kind{Name: "rotate-keys", Bounded: !a.Down} }
func (*RotateKeys) Remedy(n plan.Node) string { return seeStatus{}.Remedy(n) }

func (a *RotateKeys) Describe(plan.Node) string {
	use := map[record.KeyKind]string{record.CAs: "get certificates from", record.TokenKey: "sign with", record.EncryptionKey: "write with"}
	switch noun := a.Rekeys.Noun(); a.Stage {
	case record.Trust:
		return "accept the new " + noun + " too"
	case record.Switch:
		return use[a.Rekeys] + " the new " + noun
	case record.Drop:
		return "drop the old " + noun
	}
	return "take the cluster's CA, and certificates from it"
}

// rekeyedPaths lists what new keys of a kind replace on a host. kubelet's own certificates are left out: it may have rotated
// away from those that a rollback would put back, and the new ones are never worse.
func rekeyedPaths(n plan.Node, kind record.KeyKind) []string {
	switch {
	case kind != record.CAs:
		return render.KeyPaths(kind)
	case n.Master:
		return slices.Concat(render.KeyPaths(kind), render.MasterSecrets(), []string{render.KubeletConf, render.SignerPath, render.ManagerManifest})
	}
	return []string{render.VIPCAPath, render.CAPath, render.KubeletConf}
}

// rekeyedFiles has what is trusted first, and then the certificates.
func (t *Target) rekeyedFiles(kind record.KeyKind) ([]render.File, error) {
	files := t.sharedKeys(kind)
	if kind != record.CAs {
		return files, nil
	}
	if !t.Node.Master {
		files = render.WorkerCA(t.Keys.CACert())
	}
	certificates, err := t.certificates()
	return slices.Concat(files, []render.File{t.Files.Kubeadm().KubeletLogin(t.Node.Node, t.Keys.CACert())}, certificates), err
}

func (t *Target) sharedKeys(kind record.KeyKind) []render.File {
	return lists.Filter(t.Keys.Files(), func(f render.File) bool { return slices.Contains(render.KeyPaths(kind), f.Path) })
}

func (t *Target) keysStamp() string { return "stamp:" + snapshot.KeysStamp + "=" + t.Keys.TokenKeyID() }

// StoreCAs puts the new CAs on a master whose own have expired, where no restart could prove them yet.
type StoreCAs struct{ resumes }

func (StoreCAs) Kind() plan.Kind           { return plan.Kind{Name: "store-cas", Bounded: true} }
func (StoreCAs) Describe(plan.Node) string { return "store the new CAs" }

func (StoreCAs) Do(ctx context.Context, t *Target) error {
	return t.Host.Send(ctx, "write", t.sharedKeys(record.CAs))
}

// LoadKeys readies a run whose CA has expired, and which therefore began with no access at all.
type LoadKeys struct{ resumes }

func (LoadKeys) Kind() plan.Kind           { return plan.Kind{Name: "load-keys", ReadOnly: true} }
func (LoadKeys) Describe(plan.Node) string { return "take the new CAs that an earlier run made" }

func (LoadKeys) Do(_ context.Context, t *Target) (err error) {
	t.Access, err = t.Keyring.Follow(t.Records.Cluster().Keys)
	return err
}

package gateway

import (
	"bytes"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
)

func newKeys(t *testing.T) map[string][]byte {
	t.Helper()
	secrets, err := NewSecrets(clusterfile.Certificates{})
	if err != nil {
		t.Fatal(err)
	}
	files := map[string][]byte{}
	for _, f := range secrets.Files() {
		files[f.Path] = f.Data
	}
	return files
}

func TestAnyOneDamagedCopyIsOutvotedWhicheverMasterHasIt(t *testing.T) {
	good, other := newKeys(t), newKeys(t)
	for _, path := range render.SharedSecrets() {
		spoilt := [][]byte{nil, good[path][:100]}
		if path != render.EncryptionPath {
			spoilt = append(spoilt, other[path])
		}
		for _, data := range spoilt {
			bad := maps.Clone(good)
			bad[path] = data
			for _, copies := range [][]map[string][]byte{{bad, good, good}, {good, good, bad}, {bad, good}} {
				if a := Agree(copies, nil, record.Keys{}); !maps.EqualFunc(a.Files, good, bytes.Equal) || a.Disputed != nil {
					t.Errorf("%s of %d bytes got into the agreement, or left %v disputed", path, len(data), a.Disputed)
				}
			}
		}
	}
}

func TestNoKeyForSecretsIsDropped(t *testing.T) {
	good, other := newKeys(t), newKeys(t)
	edited := maps.Clone(good)
	edited[render.EncryptionPath] = other[render.EncryptionPath]
	key := func(files map[string][]byte) string {
		return strings.Split(string(files[render.EncryptionPath]), `"`)[1]
	}
	merged := string(Agree([]map[string][]byte{edited, good, good}, nil, record.Keys{}).Files[render.EncryptionPath])
	if writes, reads := strings.Index(merged, key(good)), strings.Index(merged, key(other)); writes < 0 || reads < writes {
		t.Errorf("want the majority's key first, and the other after it; they are at %d and %d", writes, reads)
	}
}

func TestKeysWithNoMajorityOrNoUsableCopyAreNotGuessed(t *testing.T) {
	good, other := newKeys(t), newKeys(t)
	rotated := maps.Clone(good)
	for _, name := range []string{"pki/sa.key", "pki/sa.pub"} {
		rotated[render.Kubernetes+name] = other[render.Kubernetes+name]
	}
	if got := Agree([]map[string][]byte{good, rotated}, nil, record.Keys{}).Disputed; !slices.Equal(got, []string{render.Kubernetes + "pki/sa.key"}) {
		t.Errorf("disputed: %v", got)
	}
	good[render.EncryptionPath] = good[render.EncryptionPath][:100]
	if Agree([]map[string][]byte{good}, nil, record.Keys{}).Files[render.EncryptionPath] != nil {
		t.Error("the only copy passes, although it is cut short")
	}
}

func TestMastersThatARestoreSupersededDoNotOutvoteIt(t *testing.T) {
	restored, rotated := newKeys(t), newKeys(t)
	const ca = render.CAPath
	if a := Agree([]map[string][]byte{restored}, []map[string][]byte{rotated, rotated}, record.Keys{}); !bytes.Equal(a.Files[ca], restored[ca]) || a.Disputed != nil {
		t.Errorf("the restored master's CA has lost, or %v is disputed", a.Disputed)
	}
	if a := Agree(nil, []map[string][]byte{rotated}, record.Keys{}); !maps.EqualFunc(a.Files, rotated, bytes.Equal) {
		t.Error("with no other copy, theirs are not taken")
	}
}

func TestCopiesFromBeforeARotationNeverSignOrWriteAgain(t *testing.T) {
	old, secretLine := newKeys(t), regexp.MustCompile(`secret: "?([^"\n]+)`)
	for _, kind := range record.KeyKinds() {
		secrets, err := LoadSecrets(old, clusterfile.Certificates{})
		if err != nil {
			t.Fatal(err)
		}
		secrets, fresh, err := secrets.WithNew(kind, nil, nil)
		if err == nil {
			secrets, err = secrets.Following(record.Keys{Rotation: &record.Rotation{Of: kind, Stage: record.Drop, New: fresh}})
		}
		if err != nil {
			t.Fatal(err)
		}
		rotated := map[string][]byte{}
		for _, f := range secrets.Files() {
			rotated[f.Path] = f.Data
		}
		a := Agree([]map[string][]byte{old, old, rotated}, nil, record.Keys{Rotated: map[record.KeyKind]record.Ended{kind: {New: fresh}}})
		for _, path := range render.KeyPaths(kind) {
			// A stale master may have written Secrets, so its key for those stays behind the new one.
			leads := bytes.Equal(a.Files[path], rotated[path])
			if path == render.EncryptionPath {
				leads = bytes.Contains(secretLine.Find(a.Files[path]), secretLine.FindSubmatch(rotated[path])[1]) && len(secretLine.FindAll(a.Files[path], -1)) == 2
			}
			if !leads || a.Disputed != nil {
				t.Errorf("%s does not start with the new key, or %v is disputed", path, a.Disputed)
			}
		}
	}
}

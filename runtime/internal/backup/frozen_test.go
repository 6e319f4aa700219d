package backup

import (
	"bytes"
	"io"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/record"
)

// People keep backups for years, so the samples are never edited. All three hold the same.
func TestBackupsOfFormat1Open(t *testing.T) {
	want := Contents{
		Manifest: Manifest{Format: 1, Created: time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC), Kubernetes: clusterfile.Version{Major: 1, Minor: 34, Patch: 3}},
		Record:   record.Cluster{Format: 1, Cluster: record.Identity{ID: "abc", Name: "prod"}, Generation: 7},
		Secrets: map[string][]byte{
			"/etc/kubernetes/pki/ca.crt":             []byte("secret ca.crt"),
			"/etc/kubernetes/pki/ca.key":             []byte("secret ca.key"),
			"/etc/kubernetes/pki/front-proxy-ca.crt": []byte("secret front-proxy-ca.crt"),
			"/etc/kubernetes/pki/front-proxy-ca.key": []byte("secret front-proxy-ca.key"),
			"/etc/kubernetes/pki/etcd/ca.crt":        []byte("secret ca.crt"),
			"/etc/kubernetes/pki/etcd/ca.key":        []byte("secret ca.key"),
			"/etc/kubernetes/pki/sa.key":             []byte("secret sa.key"),
			"/etc/kubernetes/pki/sa.pub":             []byte("secret sa.pub"),
			"/etc/kubernetes/pki/encryption.yaml":    []byte("secret encryption.yaml"),
		},
	}
	for name, keys := range map[string][]age.Identity{
		"backup-1.tar":                nil,
		"backup-1-recipient.tar.age":  must(age.ParseIdentities(bytes.NewReader(must(os.ReadFile("testdata/identity.txt"))))),
		"backup-1-passphrase.tar.age": {must(age.NewScryptIdentity("sample"))},
	} {
		b, err := read(must(os.ReadFile("testdata/"+name)), keys...)
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		if sealed, passphrase := b.sealed(); sealed != (keys != nil) || passphrase != strings.Contains(name, "passphrase") {
			t.Errorf("%s: taken as encrypted: %t, with a passphrase: %t", name, sealed, passphrase)
		}
		snapshot := must(io.ReadAll(must(b.Snapshot())))
		if !reflect.DeepEqual(b.Contents, want) || !bytes.Equal(snapshot, database()) || b.Size != 40 || b.Sum != checksum.Of(snapshot) {
			t.Errorf("%s: got %+v with the snapshot %q", name, b, snapshot)
		}
	}
}

func TestANewerBackupOrRecordInItIsNotCalledDamaged(t *testing.T) {
	c := contents()
	c.Record.Format = 9
	var newerRecord bytes.Buffer
	must(0, Write(&newerRecord, c, int64(len(database())), bytes.NewReader(database()), nil))
	const refusal = "it has format 9 and this installer reads up to 1; use a newer installer"
	for want, plain := range map[string][]byte{
		refusal: bytes.Replace(written(), []byte(`"format":1,"created":"2`), []byte(`"format":9,"created":"x`), 1),
		"cluster.json: " + strings.Replace(refusal, "to 1", "to 3", 1): newerRecord.Bytes(),
	} {
		key := must(age.GenerateX25519Identity())
		sealed := must(io.ReadAll(must(age.EncryptReader(bytes.NewReader(plain), key.Recipient()))))
		for _, data := range [][]byte{plain, sealed} {
			if _, err := read(data, key); err == nil || err.Error() != want {
				t.Errorf("got %v, want %s", err, want)
			}
		}
	}
}

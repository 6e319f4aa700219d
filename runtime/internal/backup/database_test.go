package backup

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"
	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"
)

const testPageSize = 4096

// change is a put, or without a value a deletion.
type change struct{ key, value string }

// etcdFile gives a database after these changes and enough others to need a branch page, whose number it also gives.
func etcdFile(t *testing.T, changes ...change) (file []byte, branch int) {
	for i := range 100 {
		changes = append(changes, change{fmt.Sprintf("/pods/%d", i), strings.Repeat("p", 100)})
	}
	db := must(bbolt.Open(filepath.Join(t.TempDir(), "db"), 0o600, &bbolt.Options{PageSize: testPageSize, NoSync: true}))
	defer db.Close()
	must(0, db.Update(func(tx *bbolt.Tx) error {
		bucket := must(tx.CreateBucket([]byte("key")))
		for i, c := range changes {
			revision := append(binary.BigEndian.AppendUint64(nil, uint64(i+2)), "_\x00\x00\x00\x00\x00\x00\x00\x00"...)
			if c.value == "" {
				revision = append(revision, 't')
			}
			must(0, bucket.Put(revision, must(proto.Marshal(&mvccpb.KeyValue{Key: []byte(c.key), Value: []byte(c.value)}))))
		}
		return nil
	}))
	var out bytes.Buffer
	must(0, db.View(func(tx *bbolt.Tx) error {
		branch = int(tx.Bucket([]byte("key")).Root())
		_, err := tx.WriteTo(&out)
		return err
	}))
	return out.Bytes(), branch
}

// backupOf gives an encrypted backup whose checksums all match, whatever the file holds.
func backupOf(file []byte) *Backup {
	sum, key := sha256.Sum256(file), must(age.GenerateX25519Identity())
	snapshot := append(bytes.Clone(file), sum[:]...)
	var out bytes.Buffer
	must(0, Write(&out, contents(), int64(len(snapshot)), bytes.NewReader(snapshot), []age.Recipient{key.Recipient()}))
	return must(read(out.Bytes(), key))
}

func valuesIn(ctx context.Context, file []byte, prefix string) (map[string]string, error) {
	db, err := backupOf(file).OpenDatabase(ctx)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	values := map[string]string{}
	return values, db.Each(ctx, prefix, func(key string, value []byte) { values[key] = string(value) })
}

func TestASnapshotShowsTheNewestRevisionOfWhatIsNotDeleted(t *testing.T) {
	file, _ := etcdFile(t, change{"/s/changed", "old"}, change{"/s/gone", "old"}, change{"/s/back", "old"},
		change{"/s/changed", "new"}, change{key: "/s/gone"}, change{key: "/s/back"}, change{"/s/back", "new"})
	got, err := valuesIn(t.Context(), file, "/s/")
	if err != nil || !maps.Equal(got, map[string]string{"/s/changed": "new", "/s/back": "new"}) {
		t.Errorf("got %v and %v", got, err)
	}
}

func TestAnOpenSnapshotHasNoNameOnDisk(t *testing.T) {
	file, _ := etcdFile(t)
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	defer must(backupOf(file).OpenDatabase(t.Context())).Close()
	if left := must(os.ReadDir(dir)); len(left) > 0 {
		t.Errorf("the folder holds %v", left)
	}
	t.Setenv("TMPDIR", filepath.Join(dir, "missing"))
	if _, err := valuesIn(t.Context(), file, ""); err == nil || !strings.Contains(err.Error(), "set TMPDIR") {
		t.Errorf("with no temporary folder: %v", err)
	}
}

func TestADamagedDatabaseIsAnError(t *testing.T) {
	good, branch := etcdFile(t)
	looped, zeroed := bytes.Clone(good), bytes.Clone(good)
	binary.LittleEndian.PutUint64(looped[branch*testPageSize+24:], uint64(branch))
	clear(zeroed[2*testPageSize:])
	for name, file := range map[string][]byte{"no database": []byte("text"), "cut short": good[:3*testPageSize], "a loop": looped, "zeroed": zeroed} {
		if _, err := valuesIn(t.Context(), file, ""); !errors.Is(err, ErrDamagedDatabase) {
			t.Errorf("%s: %v", name, err)
		}
	}
	random := rand.New(rand.NewPCG(1, 1))
	for try := range 300 {
		file := bytes.Clone(good)
		// A page's structure is at its start.
		file[random.IntN(len(file)/testPageSize)*testPageSize+random.IntN(64)] = byte(random.Uint32())
		if _, err := valuesIn(t.Context(), file, ""); err != nil && !errors.Is(err, ErrDamagedDatabase) {
			t.Errorf("try %d: %v", try, err)
		}
	}
}

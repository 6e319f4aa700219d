package backup

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func contents() Contents {
	c := Contents{
		Manifest: Manifest{Format, time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC), clusterfile.Version{Major: 1, Minor: 34, Patch: 3}},
		Record:   record.Cluster{Format: 1, Cluster: record.Identity{ID: "abc", Name: "prod"}, Generation: 7},
		Secrets:  map[string][]byte{},
	}
	for _, path := range render.SharedSecrets() {
		c.Secrets[path] = []byte("secret " + filepath.Base(path))
	}
	return c
}

func database() []byte {
	sum := sha256.Sum256([]byte("database"))
	return append([]byte("database"), sum[:]...)
}

func written(recipients ...age.Recipient) []byte {
	var out bytes.Buffer
	return must(&out, Write(&out, contents(), int64(len(database())), bytes.NewReader(database()), recipients)).Bytes()
}

func read(data []byte, identities ...age.Identity) (*Backup, error) {
	return Read(context.Background(), io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))),
		func(bool) ([]age.Identity, error) { return identities, nil })
}

func intact(b *Backup) bool {
	return reflect.DeepEqual(b.Contents, contents()) && b.Sum == checksum.Of(database()) && bytes.Equal(must(io.ReadAll(must(b.Snapshot()))), database())
}

func TestAnEncryptedBackupOpensOnlyWithItsKey(t *testing.T) {
	key, phrase := must(age.GenerateX25519Identity()), must(age.NewScryptRecipient("right"))
	phrase.SetWorkFactor(2)
	for recipient, keys := range map[age.Recipient][2]age.Identity{
		key.Recipient(): {key, must(age.GenerateX25519Identity())},
		phrase:          {must(age.NewScryptIdentity("right")), must(age.NewScryptIdentity("wrong"))},
	} {
		data := written(recipient)
		if b, err := read(data, keys[0]); err != nil || !intact(b) || bytes.Contains(data, []byte("secret")) {
			t.Errorf("%T: %v", recipient, err)
		} else if _, passphrase := b.sealed(); passphrase != (recipient == phrase) {
			t.Errorf("%T would be asked for as the other kind", recipient)
		}
		if _, err := read(data, keys[1]); err == nil || !strings.Contains(err.Error(), "does not open it") {
			t.Errorf("%T with the wrong key: %v", recipient, err)
		}
		for _, cut := range []int{30, len(data) / 2, len(data) - 1} {
			if _, err := read(data[:cut], keys[0]); err == nil || !strings.Contains(err.Error(), "cut short") {
				t.Errorf("%T cut at %d: %v", recipient, cut, err)
			}
		}
	}
}

func TestNoCutOrFlippedByteGoesUnnoticed(t *testing.T) {
	whole := written()
	for i := range whole {
		if _, err := read(whole[:i]); err == nil || !strings.Contains(err.Error(), "cut short") {
			t.Fatalf("cut at %d: %v", i, err)
		}
		damaged := bytes.Clone(whole)
		damaged[i] ^= 1
		// Padding means nothing.
		if b, err := read(damaged); err == nil && (whole[i] != 0 && whole[i] != ' ' || !intact(b)) {
			t.Fatalf("a flip at %d passed", i)
		}
	}
}

func TestWhatIsNotABackupIsNamed(t *testing.T) {
	for data, want := range map[string]string{
		strings.Replace(string(written()), `"format":1,"created":"2`, `"format":2,"created":[2`, 1): "damaged",
		string(database()):                    "not a backup",
		string(written()) + string(written()): "something follows",
	} {
		if _, err := read([]byte(data)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOnlyAWholeSnapshotIsWritten(t *testing.T) {
	whole := database()
	for _, data := range [][]byte{whole[:5], whole[:len(whole)-1], append([]byte("D"), whole[1:]...)} {
		if Write(io.Discard, contents(), int64(len(whole)), bytes.NewReader(data), nil) == nil {
			t.Errorf("%q was written", data)
		}
	}
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) { clear(p); return len(p), nil }

func TestMemoryDoesNotGrowWithTheDatabase(t *testing.T) {
	const size = 64 << 20
	hash, key := sha256.New(), must(age.GenerateX25519Identity())
	must(io.CopyN(hash, zeros{}, size))
	path := filepath.Join(t.TempDir(), "backup")
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	if err := Save(path, func(w io.Writer) error {
		snapshot := io.MultiReader(io.LimitReader(zeros{}, size), bytes.NewReader(hash.Sum(nil)))
		return Write(w, contents(), size+sha256.Size, snapshot, []age.Recipient{key.Recipient()})
	}); err != nil {
		t.Fatal(err)
	}
	file := must(os.Open(path))
	defer file.Close()
	b := must(Read(t.Context(), io.NewSectionReader(file, 0, must(file.Stat()).Size()), func(bool) ([]age.Identity, error) { return []age.Identity{key}, nil }))
	must(io.Copy(io.Discard, must(b.Snapshot())))
	runtime.ReadMemStats(&after)
	if after.HeapSys > before.HeapSys+size/2 {
		t.Errorf("the heap grew from %d to %d bytes", before.HeapSys, after.HeapSys)
	}
}

func TestOnlyABackupOfTheSameClusterIsReplacedUnasked(t *testing.T) {
	t.Chdir(t.TempDir())
	sealed := written(must(age.GenerateX25519Identity()).Recipient())
	err := errors.Join(os.WriteFile("ours", written(), 0o644), os.WriteFile("sealed", sealed, 0o600), os.WriteFile("notes", []byte("precious"), 0o600),
		os.WriteFile("empty", nil, 0o600), os.Symlink("notes", "link"), os.Mkdir("folder", 0o700))
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		path, cluster string
		force         bool
		want          string
	}{
		{"new", "abc", false, ""},
		{"empty", "abc", false, ""},
		{"ours", "abc", false, ""},
		{"notes", "abc", true, ""},
		{"ours", "other", false, "another cluster"},
		{"sealed", "abc", false, "encrypted"},
		{"notes", "abc", false, "not a backup"},
		{"link", "abc", false, "not a backup"},
		{"folder", "abc", true, "not a regular file"},
		{"missing/new", "abc", true, "no folder"},
	} {
		if _, err := Target(c.path, record.Identity{ID: c.cluster}, c.force); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}

	if Save("ours", func(w io.Writer) error { must(w.Write(make([]byte, 1<<20))); return io.ErrClosedPipe }) == nil ||
		!bytes.Equal(must(os.ReadFile("ours")), written()) || len(must(os.ReadDir("."))) != 6 {
		t.Error("a failed backup harmed the old one, or left a file")
	}
	if err := Save("ours", func(io.Writer) error { return nil }); err != nil || must(os.Stat("ours")).Mode() != 0o600 {
		t.Errorf("want mode 0600: %v", err)
	}
}

func TestPruningKeepsTheLastFewAndTheWayBack(t *testing.T) {
	dir, m := t.TempDir(), contents().Manifest
	var names []string
	for _, minor := range []int{33, 33, 34, 34, 34, 34, 34, 34} {
		m.Created, m.Kubernetes.Minor = m.Created.Add(time.Hour), minor
		names = append(names, Name(m, false))
	}
	for _, name := range append([]string{"." + names[0] + ".partial", "mine.backup"}, names...) {
		must(0, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	}
	must(0, Prune(dir, names[7]))
	var left []string
	for _, entry := range must(os.ReadDir(dir)) {
		left = append(left, entry.Name())
	}
	if want := slices.Concat(names[1:2], names[3:], []string{"mine.backup"}); !slices.Equal(left, want) {
		t.Errorf("got %v, want %v", left, want)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(written())
	f.Add([]byte(ageMagic + "-> scrypt "))
	f.Fuzz(func(t *testing.T, data []byte) {
		if b, err := read(data); err == nil && checksum.Of(must(io.ReadAll(must(b.Snapshot())))) != b.Sum {
			t.Error("the snapshot is not the one that was checked")
		}
	})
}

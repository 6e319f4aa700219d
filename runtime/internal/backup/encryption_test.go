package backup

import (
	"bytes"
	"encoding/base64"
	"strings"
	"testing"

	"golang.org/x/crypto/nacl/secretbox"

	"github.com/installer/installer/runtime/internal/atrest"
	"github.com/installer/installer/runtime/internal/render"
)

// testKey has a secret made of one letter.
type testKey struct{ name, letter string }

func (k testKey) secret() []byte { return bytes.Repeat([]byte(k.letter), 32) }

func (k testKey) file() []byte {
	return bytes.Replace(render.Encryption(base64.StdEncoding.EncodeToString(k.secret())).Data, []byte("name: key1"), []byte("name: "+k.name), 1)
}

func secretsUnder(keys ...testKey) memoryStore {
	store := memoryStore{}
	for _, k := range keys {
		var nonce [24]byte
		value := append([]byte("k8s:enc:secretbox:v1:"+k.name+":"), nonce[:]...)
		store["/registry/secrets/ns/"+k.letter] = secretbox.Seal(value, []byte("k8s\x00"), &nonce, (*[32]byte)(k.secret()))
	}
	return store
}

func TestARestoreInstallsOnlyAFileThatOpensTheSecrets(t *testing.T) {
	right, wrong, later := testKey{"key1", "a"}, testKey{"key1", "z"}, testKey{"key2", "b"}
	good, cut, usual := right.file(), right.file()[:100], secretsUnder(right)
	for name, c := range map[string]struct {
		store Store
		// want is nil for a refusal.
		own, masters, want []byte
		says               string
	}{
		"blank masters":         {usual, good, nil, good, ""},
		"the same on both":      {usual, good, good, good, ""},
		"damaged masters":       {usual, good, cut, good, ""},
		"rotated since":         {usual, good, later.file(), must(atrest.Merge(good, later.file())), "kept, for reading only"},
		"a damaged backup":      {usual, cut, good, good, "the masters' copy is used instead"},
		"a wrong key":           {usual, wrong.file(), good, good, "the masters' copy is used instead"},
		"each has one key":      {secretsUnder(right, later), good, later.file(), must(atrest.Merge(later.file(), good)), "the backup's keys added"},
		"one unreadable Secret": {secretsUnder(right, wrong), good, nil, good, "opens these Secrets: ns/z"},
		"no other copy":         {usual, cut, nil, nil, "no master holds another copy"},
		"damaged, no Secrets":   {secretsUnder(), cut, nil, nil, "its encryption.yaml is damaged"},
		"both wrong":            {usual, cut, wrong.file(), nil, "the masters' copy opens none of the Secrets"},
	} {
		got, err := Layout{Prefix: "/registry/"}.ChooseEncryption(t.Context(), c.store, c.own, c.masters)
		said := strings.Join(got.Warnings, "\n")
		if err != nil {
			said = err.Error()
		}
		if (err != nil) != (c.want == nil) || !bytes.Equal(got.File, c.want) || !strings.Contains(said, c.says) || (said == "") != (c.says == "") {
			t.Errorf("%s: said %q and chose:\n%s", name, said, got.File)
		}
	}
}

func TestSecretsUnderTheUsersOwnConfigurationAreNotJudged(t *testing.T) {
	own := testKey{"key1", "a"}.file()
	got, err := Layout{"/registry/", true}.ChooseEncryption(t.Context(), secretsUnder(testKey{"mine", "m"}), own, nil)
	if err != nil || !bytes.Equal(got.File, own) || len(got.Warnings) != 1 {
		t.Errorf("got %v and %v", got.Warnings, err)
	}
}

func TestABackupWithAnEmptiedEncryptionFileStillOpens(t *testing.T) {
	c := contents()
	c.Secrets[render.EncryptionPath] = nil
	var out bytes.Buffer
	must(0, Write(&out, c, int64(len(database())), bytes.NewReader(database()), nil))
	if _, err := read(out.Bytes()); err != nil {
		t.Error(err)
	}
}

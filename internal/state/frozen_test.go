package state

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"
)

func TestALedgerOfFormat1OpensWhole(t *testing.T) {
	sample, err := os.ReadFile("testdata/clusters-1.json")
	check(t, err)
	dir := t.TempDir()
	put(t, filepath.Join(dir, ledgerName), string(sample))
	first, second := []string{"192.0.2.11"}, []string{"192.0.2.12"}
	want := &ledger{Format: 1, Files: map[string]string{"backups/20300101T000000Z-v1.34.3.backup": "first"}, Clusters: []*entry{
		{Cluster: Cluster{ID: "first", CA: "sha256:aa", Masters: first, Addresses: first}, Gone: true},
		{Cluster: Cluster{ID: "second", CA: "sha256:bb", OwnCA: true, CACert: "PEM", Masters: second, Bastion: "192.0.2.1", Addresses: second}, Apart: true},
	}}
	if got, err := Folder(dir).read(); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

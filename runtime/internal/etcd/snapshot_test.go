package etcd

import (
	"crypto/sha256"
	"strings"
	"testing"
)

func TestOnlyAWholeSnapshotPasses(t *testing.T) {
	sum, empty := sha256.Sum256([]byte("database")), sha256.Sum256(nil)
	whole := "database" + string(sum[:])
	for _, data := range []string{whole, "", string(empty[:]), whole[:len(whole)-1], "D" + whole[1:], whole + "x"} {
		if err := checkSnapshot(strings.NewReader(data), int64(len(data))); (err == nil) != (data == whole) {
			t.Errorf("%q: got %v", data, err)
		}
	}
}

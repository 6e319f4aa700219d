package record

import (
	"fmt"
	"testing"
)

func TestOnlyARecordOfFormat1TakesNoScheduleForNever(t *testing.T) {
	const head = "apiVersion: installer/v1\nkind: Cluster\nmetadata: {name: prod}\nspec:\n  kubernetes: v1.37.2\n  masters: [192.0.2.11]\n"
	const overlay = "---\napiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nmaxPods: 30\n"
	for _, c := range []struct {
		format     int
		etcd, want string
	}{
		{1, "", "{never 0 }"},
		{1, "  etcd:\n    backup:\n      schedule: 6h\n      keep: 5\n", "{6h 5 }"},
		{1, "  etcd: {external: {endpoints: ['https://etcd.example'], caFile: /a, certFile: /b, keyFile: /c}}\n", "{ 0 }"},
		{2, "", "{6h 5 }"},
	} {
		live, err := (&Cluster{Format: c.format, Clusterfile: head + c.etcd + overlay}).Live()
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(live.Spec.Etcd.Backup); got != c.want {
			t.Errorf("format %d, %q: got %s, want %s", c.format, c.etcd, got, c.want)
		}
	}
}

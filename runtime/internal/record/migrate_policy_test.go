package record_test

import (
	"testing"

	"github.com/installer/installer/runtime/internal/record"
)

func TestAClusterOfFormat1EnforcesNoPolicy(t *testing.T) {
	const text = "apiVersion: installer/v1\nkind: Cluster\nmetadata: {name: prod}\nspec: {kubernetes: v1.37.2, masters: [192.0.2.11]}\n"
	for format, want := range map[int]bool{1: false, record.ClusterFormat: true} {
		live, err := (&record.Cluster{Format: format, Clusterfile: text}).Live()
		if err != nil {
			t.Fatal(err)
		}
		if got := live.Spec.Network.EnforcesPolicy(); got != want {
			t.Errorf("format %d: enforces is %t", format, got)
		}
	}
}

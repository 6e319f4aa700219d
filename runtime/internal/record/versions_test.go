package record

import (
	_ "embed"
	"fmt"
	"testing"

	"github.com/installer/installer/pkg/clusterfile"
)

//go:embed testdata/cluster-2-versions.json
var clusterWithVersions string

func TestARecordOfFormat2HasItsVersionsAndDigests(t *testing.T) {
	c := open[Cluster](t, clusterWithVersions)
	live, err := c.Live()
	if err != nil {
		t.Fatal(err)
	}
	same(t, fmt.Sprint(c.Runs(live.Spec.Kubernetes)), "map[containerd:2.3.8 etcd:3.7.1-0 runc:1.4.5]")
	same(t, c.Digests["runc 1.4.5 (amd64)"]+" "+live.Spec.Versions.Runc, "sha256:02 1.4.5")
	same(t, string(Encode(*c)), clusterWithVersions)
}

func TestARecordOfFormat1RunsTheVersionsOfItsTime(t *testing.T) {
	for release, etcd := range map[[2]int]string{{33, 5}: "3.5.21-0", {33, 6}: "3.5.24-0", {34, 1}: "3.6.4-0", {34, 99}: "3.6.5-0", {37, 2}: "3.7.0-0"} {
		got := open[Cluster](t, cluster1).Runs(clusterfile.Version{Major: 1, Minor: release[0], Patch: release[1]})
		same(t, fmt.Sprint(got), "map[containerd:2.3.7 etcd:"+etcd+" registry:2.8.3 runc:1.4.4]")
	}
}

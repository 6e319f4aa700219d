package preflight

import (
	"fmt"
	"strings"
	"testing"
)

func TestMastersOfAnExternalEtcdNeedNeitherItsPortsNorItsFolder(t *testing.T) {
	for section, want := range map[string]bool{
		"": true,
		"etcd: {external: {endpoints: ['https://a'], caFile: a, certFile: b, keyFile: c}}": false,
	} {
		spec := testCluster(t, "", section).Spec
		needs := fmt.Sprint(boundPorts(spec, true), openings(spec, true), dataDirs(spec, true))
		for _, part := range []string{"2379", "2380", "2381", "/var/lib/etcd"} {
			if strings.Contains(needs, part) != want {
				t.Errorf("%q, %s: %s", section, part, needs)
			}
		}
	}
}

package record

import (
	"strings"
	"testing"
)

func TestDamagedRecordsAreRefused(t *testing.T) {
	for _, c := range []struct{ sample, old, replacement, want string }{
		{host1, host1, "", "damaged"},
		{host1, host1, "null", "damaged"},
		{host1, `"abc"`, `""`, "no cluster ID"},
		{host1, `"nodeIP"`, `"other"`, "lacks its name, role or address"},
		{host1, `"/var/lib/etcd"`, `"/var/.."`, "not a path"},
		{host1, `"/var/lib/etcd"`, `"/var /lib"`, "not a path"},
		{host1, `"/var/lib/kubelet"`, `""`, "not a path"},
		{cluster1, `"nodeIP"`, `"other"`, "lacks its name, role or address"},
		{cluster1, `"active"`, `"actve"`, "no known state"},
	} {
		data := []byte(strings.Replace(c.sample, c.old, c.replacement, 1))
		_, err := Decode[Host](data)
		if c.sample == cluster1 {
			_, err = Decode[Cluster](data)
		}
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %s: got %v, want %q", c.replacement, err, c.want)
		}
	}
}

func TestAMemberUnderANewAddressReplacesItself(t *testing.T) {
	before := open[Cluster](t, cluster1)
	settings, err := (&Cluster{Clusterfile: strings.Replace(before.Clusterfile, "192.0.2.11", "m1.example.com, 192.0.2.99", 1)}).Live()
	if err != nil {
		t.Fatal(err)
	}
	moved := before.Members[0]
	moved.ID = "m1.example.com"
	after, err := before.With(settings, moved)
	if active := after.Active(); err != nil || len(active) != 1 || active[0].ID != moved.ID || len(after.Members) != 2 {
		t.Errorf("got %+v, %v", after.Members, err)
	}
	if strings.Contains(after.Clusterfile, "192.0.2.99") || string(Encode(*before)) != cluster1 {
		t.Errorf("a host that never joined is described, or the old record changed:\n%s", after.Clusterfile)
	}
}

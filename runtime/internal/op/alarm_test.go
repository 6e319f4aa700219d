package op_test

import (
	"strings"
	"testing"

	"github.com/installer/installer/runtime/internal/quorum"
)

func TestAnAlarmIsNamedAndOnlyAFullEtcdIsBackedUp(t *testing.T) {
	for _, alarm := range []quorum.Alarm{quorum.NoSpace, quorum.Corrupt} {
		w := built(t, three)
		for _, c := range []command{backUp(three), remove(three, "m3").forced(), join(three+" m4", "m4"), withFlag(three, "v")} {
			seen := must(w.observe(c))
			for i := range seen.Snapshot.Etcd {
				seen.Snapshot.Etcd[i].Healthy, seen.Snapshot.Etcd[i].Alarm = false, alarm
			}
			_, err := seen.plan()
			if allowed := c.name == "backup" && alarm == quorum.NoSpace; allowed != (err == nil) || !allowed && !strings.Contains(err.Error(), string(alarm)) {
				t.Errorf("%s under %s: got %v", c.name, alarm, err)
			}
		}
	}
}

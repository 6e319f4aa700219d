package plan_test

import (
	"strings"
	"testing"

	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/quorum"
)

func TestAnAlarmIsNamedAndOnlyAFullEtcdIsBackedUp(t *testing.T) {
	w, backup := cluster(t, three), ask(plan.Backup, three, "")
	for _, alarm := range []quorum.Alarm{quorum.NoSpace, quorum.Corrupt} {
		for _, c := range []command{backup, remove(three, "m3").forced(), join(three+" m4", "m4"), withFlag(three, "v")} {
			snap := w.observe(c)
			for i := range snap.Etcd {
				snap.Etcd[i].Healthy, snap.Etcd[i].Alarm = false, alarm
			}
			_, err := plan.Make(c.file, snap, c.Intent)
			if allowed := c.Verb == plan.Backup && alarm == quorum.NoSpace; allowed != (err == nil) || !allowed && !strings.Contains(err.Error(), string(alarm)) {
				t.Errorf("%s under %s: got %v", c.Verb, alarm, err)
			}
		}
	}
}

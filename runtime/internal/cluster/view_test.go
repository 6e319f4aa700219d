package cluster

import (
	"testing"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/snapshot"
)

func TestACertificateIsDueOnlyIfANewOneWouldLastLonger(t *testing.T) {
	day := func(n int) time.Time { return time.Date(2030, 1, 1+n, 0, 0, 0, 0, time.UTC) }
	for name, c := range map[string]struct {
		expiry, ca time.Time
		want       bool
	}{
		"young":             {day(31), day(999), false},
		"in its last third": {day(29), day(999), true},
		"ends with its CA":  {day(29), day(29), false},
		"unknown":           {time.Time{}, day(29), true},
		"of an unknown CA":  {day(29), time.Time{}, true},
	} {
		p := View{Settings: &clusterfile.Cluster{}, Snap: &snapshot.Snapshot{Now: day(0), CAExpiry: c.ca}}
		p.Settings.Spec.Certificates.Lifetime = clusterfile.Duration(90 * 24 * time.Hour)
		if got := p.Due(c.expiry); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

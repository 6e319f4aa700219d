package bench

import (
	"slices"
	"testing"
	"time"

	"github.com/installer/installer/test/internal/lab"
)

func TestEachSideLendsOneClusterToItsOwnMeasures(t *testing.T) {
	b := &bench{Options: Options{Measures: []string{"join", "noop"}, Runs: 3}}
	check := func(side Side, spares int, want ...string) {
		t.Helper()
		var got []string
		for _, s := range b.pending(side) {
			got = append(got, s.measure)
		}
		if !slices.Equal(got, want) || b.cluster(side).Spares != spares {
			t.Errorf("%s: got %v, with %d spares", side, got, b.cluster(side).Spares)
		}
	}
	check(Ours, 3, "noop", "join")
	check(Baseline, 3, "join")
	check(Previous, 0, "noop")
	b.hadCluster, b.Skip = []Side{Ours}, []Side{Baseline}
	check(Ours, 0)
	check(Baseline, 0)
}

func TestASpareThatJoinsKeepsItsPlaceInTheLabsOrder(t *testing.T) {
	l := runningLab{Layout: lab.Layout{Masters: 1, Nodes: 1, Spares: 2}}
	if err := l.listHosts(); err != nil {
		t.Fatal(err)
	}
	want := []host{{"m1", "master", "198.18.0.11"}, {"n1", "worker", "198.18.1.1"}, {"s1", "worker", "198.18.2.1"}}
	if got := l.takeSpare(); got != want[2] || !slices.Equal(l.hosts, want) || len(l.spares) != 1 {
		t.Errorf("got %v, with %v and %v", got, l.hosts, l.spares)
	}
}

func TestTheTimeLimitLeavesRoomForACopyToEachHost(t *testing.T) {
	l := runningLab{Layout: lab.Layout{SSHDOnly: true}, hosts: make([]host, 100), link: vpn}
	if l.patience() < 20*time.Minute {
		t.Errorf("scp needs 10 minutes, and gets %s", l.patience())
	}
}

func TestARunThatBeatsTheLinkIsRefused(t *testing.T) {
	full, beyond := Sample{Seconds: 8, OperatorBytes: 100e6}, Sample{Seconds: 7, OperatorBytes: 100e6}
	if vpn.confirmRate(full) != nil || vpn.confirmRate(beyond) == nil || unlimited.confirmRate(beyond) != nil {
		t.Errorf("got %v, %v and %v", vpn.confirmRate(full), vpn.confirmRate(beyond), unlimited.confirmRate(beyond))
	}
}

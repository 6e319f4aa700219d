package chaos

import (
	"slices"
	"testing"
	"time"
)

func TestOnlyALongSilenceOfAllMembersIsAnOutage(t *testing.T) {
	q := quorumLog{served: map[Host][]time.Time{"m1": {at(1), at(7), at(20)}, "m2": {at(4), at(10), at(23)}}}
	if got, want := q.outages(during(0, 30)), []span{during(10, 20), during(23, 30)}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAnOutageIsTheInstallersUnlessTheFaultsExplainIt(t *testing.T) {
	three, four := []Host{"m1", "m2", "m3"}, []Host{"m1", "m2", "m3", "s1"}
	since := func(second int, f Fault) *blow {
		return &blow{Fault: f, span: span{began: at(second)}, inMidRun: second > 0}
	}
	off := func(h Host) *blow { return since(0, Fault{Kind: powerCut, Host: h}) }
	cut := func(a, b Host) *blow { return since(0, Fault{Kind: partition, Host: a, Peer: b}) }
	over := func(kind FaultKind, h Host) *blow {
		return &blow{Fault: Fault{Kind: kind, Host: h}, span: during(0, 10)}
	}
	emptied := func(file string) *blow {
		return &blow{Fault: Fault{Kind: emptiedFile, Host: "m2", Target: file}, span: during(0, 1)}
	}
	for name, c := range map[string]struct {
		masters   []Host
		blows     []*blow
		explained bool
	}{
		"no fault":                          {three, nil, false},
		"one of three off":                  {three, []*blow{off("m1")}, false},
		"one of three and a worker off":     {three, []*blow{off("m1"), off("n1")}, false},
		"two of three off":                  {three, []*blow{off("m1"), off("m2")}, true},
		"two of four off":                   {four, []*blow{off("m1"), off("s1")}, true},
		"one link cut":                      {three, []*blow{cut("m1", "m2")}, false},
		"that link, and the third off":      {three, []*blow{cut("m1", "m2"), off("m3")}, true},
		"one off, one out of SSH's reach":   {three, []*blow{off("m1"), cut("m2", operatorSide)}, false},
		"one off, one kubelet frozen":       {three, []*blow{off("m1"), since(0, Fault{Kind: frozenProcess, Host: "m2", Target: "kubelet"})}, false},
		"one off, one back and serving":     {three, []*blow{off("m1"), over(powerCut, "m2")}, false},
		"one off, one back and silent":      {three, []*blow{off("m1"), over(powerCut, "m3")}, true},
		"one off, one with a bad file":      {three, []*blow{off("m1"), emptied("/etc/kubernetes/pki/etcd/peer.key")}, true},
		"one off, one with a harmless file": {three, []*blow{off("m1"), emptied("/etc/crictl.yaml")}, false},
		"a worker cut off just then":        {three, []*blow{since(95, Fault{Kind: partition, Host: "m1", Peer: "n1"})}, false},
		"a cut too late to be seen":         {three, []*blow{since(95, Fault{Kind: powerCut, Host: "m1"})}, true},
		"a cut long before":                 {three, []*blow{since(50, Fault{Kind: powerCut, Host: "m1"})}, false},
		"a cut long after":                  {three, []*blow{off("m1"), since(115, Fault{Kind: powerCut, Host: "m2"})}, false},
	} {
		q := quorumLog{served: map[Host][]time.Time{"m2": {at(90)}}}
		if got := q.faultsExplain(during(100, 130), c.blows, [][]Host{c.masters}); got != c.explained {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

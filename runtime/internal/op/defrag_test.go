package op_test

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/quorum"
)

// freeSpace is what every host's disk has.
const freeSpace = "1073741824"

func (e members) Defragment(ctx context.Context, ip netip.Addr) error {
	return e.change(ctx, func() (effects, error) {
		e.never(ctx, stepIn(ctx).Disrupts == "", "the operator is not asked")
		e.never(ctx, !e.full() && e.Etcd.CanRestart(ip) != nil, "etcd would lose quorum")
		space := &e.Etcd[e.index(ip)].Space
		return effects{func() { space.Size = space.InUse }}, nil
	})
}

func (e members) ClearNoSpace(ctx context.Context, _ netip.Addr) error {
	return e.change(ctx, func() (effects, error) { return effects{func() { e.raise("") }}, nil })
}

func (w *world) raise(alarm quorum.Alarm) {
	for i := range w.Etcd {
		w.Etcd[i].Alarm = alarm
	}
}

func (w *world) full() bool { return w.Etcd.Raised(quorum.NoSpace) }

// reported gives the members as the client does: an alarm takes the place of their health.
func (w *world) reported() quorum.Members {
	list := slices.Clone(w.Etcd)
	for i, m := range list {
		if list[i].Healthy = m.Healthy && m.Alarm == ""; !m.Healthy {
			list[i].Alarm = ""
		}
	}
	return list
}

func defrag(listed string) command { return ask("defrag", listed, "") }

// filled has etcd at its default quota, with m1 leading.
func filled(t *testing.T, inUse int64) *world {
	w := built(t, three)
	for i := range w.Etcd {
		w.Etcd[i].Space, w.Etcd[i].Leader = quorum.Space{Size: 2 << 30, InUse: inUse}, w.Etcd[i].IP == ip("m1")
	}
	w.raise(quorum.NoSpace)
	return w
}

func TestDefragTakesTheLeaderLastAndResumesAfterAKill(t *testing.T) {
	start := filled(t, 1<<20)
	p := must(start.plan(defrag(three)))
	got := lists.Join(lists.Map(p.Steps(), func(s plan.Step) string { return strings.TrimSpace(kind(s) + " " + s.Node.Name) }))
	if got != "defragment m2, defragment m3, move-leader m1, defragment m1, clear-alarm, verify" {
		t.Fatalf("got %s", got)
	}
	killEverywhere(t, start, p, func(at reporter, w *world, _ plan.Step) {
		w.do(at, defrag(three))
		if w.full() || slices.ContainsFunc(w.Etcd, func(m quorum.Member) bool { return m.Space.Size != 1<<20 }) {
			at.Fatalf("etcd is %+v", w.Etcd)
		}
	})
}

func TestDefragWithAMasterOffIsOnlyForAFullEtcd(t *testing.T) {
	w := filled(t, 1<<20)
	w.host("m2").Off, w.Etcd[1].Alarm = true, ""
	p := must(w.plan(defrag(three)))
	if _, err := w.try(t, p, noFault, 1); err != nil || w.full() || len(p.Problems) != 1 {
		t.Fatalf("a full etcd: %v, with the problems %v", err, p.Problems)
	}
	if _, err := w.plan(defrag(three)); err == nil || !strings.Contains(err.Error(), "would lose quorum") {
		t.Errorf("one that takes writes: %v", err)
	}
}

func TestDefragLeavesTheAlarmOfAnEtcdThatCannotShrink(t *testing.T) {
	w := filled(t, 2<<30)
	if _, err := w.try(t, must(w.plan(defrag(three))), noFault, 1); err == nil || !strings.Contains(err.Error(), "1024.0 MiB are free") {
		t.Errorf("with too small a disk: %v", err)
	}
	for i := range w.Etcd {
		w.Etcd[i].Space = quorum.Space{Size: 9 << 20, InUse: 8 << 20, Quota: 8 << 20}
	}
	if _, err := w.try(t, must(w.plan(defrag(three))), noFault, 1); err == nil || !w.full() || !strings.Contains(err.Error(), "delete what fills") {
		t.Errorf("with its data still there: %v", err)
	}
}

func TestDefragRefusesACorruptOrExternalEtcd(t *testing.T) {
	seen := must(filled(t, 1).observe(defrag(three)))
	seen.Snapshot.Etcd[0].Alarm = quorum.Corrupt
	if _, err := seen.plan(); err == nil || !strings.Contains(err.Error(), "restore a backup") {
		t.Errorf("corrupt: %v", err)
	}
	w := built(t, "")
	installedOutside("m1")(t, w)
	if _, err := w.plan(outside(defrag("m1"))); err == nil || !strings.Contains(err.Error(), "own tools") {
		t.Errorf("external: %v", err)
	}
}

package step

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/quorum"
	"github.com/installer/installer/runtime/internal/wait"
)

const (
	// defragmentLimit is far more than the largest database that etcd advises takes on a slow disk.
	defragmentLimit = 15 * time.Minute
	// logSegment is what etcd may reserve for its write-ahead log at any moment. It exits if it cannot.
	logSegment = 64 << 20
)

// Defragment compacts etcd, and has the host's member give back the space that this frees.
type Defragment struct{ seeStatus }

func (Defragment) Kind() plan.Kind           { return plan.Kind{Name: "defragment"} }
func (Defragment) Describe(plan.Node) string { return "compact and defragment etcd" }

func (a Defragment) Do(ctx context.Context, t *Target) error {
	ip := t.Node.IP()
	// Quorum is judged again, since the operator may have been slow to answer.
	before, err := a.member(ctx, t, func(members quorum.Members) error { return members.CanDefragment(ip) })
	if err != nil {
		return err
	}
	if err := a.checkDisk(ctx, t, before.Space); err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, defragmentLimit)
	defer cancel()
	if err := t.Etcd.Defragment(limited, ip); err != nil {
		return err
	}
	after, err := a.member(ctx, t, func(members quorum.Members) error {
		if m, _ := members.At(ip); !m.Readable() {
			return errors.New("its etcd does not answer yet")
		}
		return nil
	})
	if err == nil {
		t.Note(fmt.Sprintf("%s: etcd's database went from %s to %s", t.Node.Label(), quorum.MiB(before.Space.Size), quorum.MiB(after.Space.Size)))
	}
	return err
}

// member gives the host's, from the first list that judge accepts.
func (Defragment) member(ctx context.Context, t *Target, judge func(quorum.Members) error) (quorum.Member, error) {
	return wait.Value(ctx, callLimit, func(ctx context.Context) (quorum.Member, error) {
		members, err := t.Etcd.Members(ctx)
		if err != nil {
			return quorum.Member{}, err
		}
		m, _ := members.At(t.Node.IP())
		return m, judge(members)
	})
}

// checkDisk makes sure of room for the copy that etcd writes beside its database.
func (Defragment) checkDisk(ctx context.Context, t *Target, space quorum.Space) error {
	out, err := t.Host.Read(ctx, "free-space", t.Files.EtcdDir())
	if err != nil {
		return err
	}
	free, err := strconv.ParseInt(strings.TrimSpace(string(out)), 10, 64)
	if needed := space.InUse + logSegment; err == nil && free < needed {
		return fmt.Errorf("it may need %s in %s for a copy of its database, and %s are free", quorum.MiB(needed), t.Files.EtcdDir(), quorum.MiB(free))
	}
	return err
}

// ClearNoSpace lets a full etcd take writes again, if its members now have room.
type ClearNoSpace struct {
	// Quota is that of the settings.
	Quota int64
}

func (ClearNoSpace) Kind() plan.Kind           { return plan.Kind{Name: "clear-alarm"} }
func (ClearNoSpace) Describe(plan.Node) string { return "clear etcd's alarm NOSPACE" }

func (ClearNoSpace) Remedy(plan.Node) string {
	return "delete what fills etcd, which kubectl delete and a master's etcdctl del still can" + again + "; see docs/diagnosis.md"
}

func (a ClearNoSpace) Do(ctx context.Context, t *Target) error {
	return call(ctx, func(ctx context.Context) error {
		members, err := t.Etcd.Members(ctx)
		if err != nil {
			return err
		}
		readable := lists.Filter(members.WithQuota(a.Quota), quorum.Member.Readable)
		if len(readable) == 0 {
			return errors.New("no member of etcd answers")
		}
		for _, m := range readable {
			if m.Space.Full() {
				return wait.Final(fmt.Errorf("the database of %s still takes %s", m, m.Space))
			}
		}
		return t.Etcd.ClearNoSpace(ctx, readable[0].IP)
	})
}

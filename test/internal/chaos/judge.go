package chaos

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/installer/installer/test/internal/process"
)

// Invariant is something that must hold whatever the faults.
type Invariant string

const (
	linearizable   Invariant = "the clients' history is linearizable"
	keepsQuorum    Invariant = "no command costs a quorum that the faults had left"
	successIsTrue  Invariant = "exit 0 means that the cluster works"
	refusalIsTrue  Invariant = "exit 3 means that nothing changed"
	endsCleanly    Invariant = "no command crashes or hangs"
	foreignSurvive Invariant = "foreign files survive"
	secretsStay    Invariant = "no secret reaches a log"
	wayBack        Invariant = "the commands that errors name bring the cluster back"
)

// judge holds one round to the invariants.
type judge struct {
	Round
	cluster *cluster
	journal *journal
	striker *striker
	began   time.Time
	// restores are this round's restores that were not refused.
	restores []outcome
}

// noticeTime is how long Kubernetes itself takes to see that a node is gone.
const noticeTime = time.Minute

// command judges a command that has just ended, under the faults that still last. file is the backup that it was given.
func (j *judge) command(ctx context.Context, o outcome, file string, before footprint, alone bool) {
	j.ending(o, true)
	j.cluster.planted.learnKeys()
	switch verb := strings.Fields(o.command)[0]; {
	case verb == "restore" && o.code != refused:
		j.noteRestore(o)
	case verb == "backup" && o.code == done:
		// A backup promises only its file, and restores try those.
		j.cluster.backups = append(j.cluster.backups, backup{o.span, file})
		return
	}
	switch {
	case !alone:
	case o.code == done:
		j.success(ctx, o)
	case o.code == refused:
		j.refusal(ctx, o, before)
	}
}

// ending excuses an end by a signal only if the command may have been sent one.
func (j *judge) ending(o outcome, target bool) {
	signalled := target && o.code < 0 && j.struck(o.span, func(b *blow) bool { return b.Kind == killedRun || b.Kind == stoppedRun })
	if took := o.ended.Sub(o.began); took >= runLimit || !slices.Contains([]int{done, failed, refused}, o.code) && !signalled {
		j.journal.violation(endsCleanly, "%s exits %d after %s:\n%s", o.command, o.code, took.Round(time.Second), process.Tail(o.output))
	}
}

// struck says whether such a fault began within the span.
func (j *judge) struck(s span, such func(*blow) bool) bool {
	return slices.ContainsFunc(j.striker.blows, func(b *blow) bool { return b.began.After(s.began) && b.began.Before(s.ended) && such(b) })
}

// success leaves out a command that could not have seen a fault, since that came after its look at files or too near its end.
func (j *judge) success(ctx context.Context, o outcome) {
	unseen := func(b *blow) bool {
		return !b.Kind.hitsRun() && (b.Kind.damagesFile() || o.ended.Sub(b.began) < noticeTime)
	}
	if j.struck(span{o.began, time.Now()}, unseen) {
		return
	}
	// Only apply and status answer for a host that a fault has hit and that they were not told of.
	words := strings.Fields(o.command)
	answersFor := func(h Host) bool {
		hit := slices.ContainsFunc(j.striker.blows, func(b *blow) bool { return b.Host == h || b.Peer == h })
		return words[0] == "apply" || words[0] == status || !hit || slices.Contains(words, string(h))
	}
	j.journal.counts.SuccessesChecked++
	err := j.cluster.working(ctx, answersFor)
	if named := slices.IndexFunc(words, func(w string) bool { return slices.Contains(allHosts(), Host(w)) }); named > 0 {
		err = errors.Join(err, j.cluster.hasNode(ctx, Host(words[named]), words[0] != "delete"))
	}
	if err != nil && ctx.Err() == nil {
		j.journal.violation(successIsTrue, "after %s: %v", o.command, err)
	}
}

func (j *judge) refusal(ctx context.Context, o outcome, before footprint) {
	// A script of a killed run may go on for a while.
	if j.struck(span{o.began.Add(-30 * time.Second), o.began}, func(b *blow) bool { return b.Kind.hitsRun() }) {
		return
	}
	after := j.cluster.footprint(ctx)
	for _, b := range j.striker.blows {
		if b.began.After(o.began) && (b.Kind.damagesFile() || b.Kind == wipedDisk) {
			delete(after, b.Host)
		}
	}
	j.journal.counts.RefusalsChecked++
	if changes := before.changes(after); len(changes) > 0 {
		j.journal.violation(refusalIsTrue, "after %s:\n%s", o.command, process.Tail(strings.Join(changes, "\n")))
	}
}

func (j *judge) noteRestore(o outcome) {
	source := j.cluster.backups[len(j.cluster.backups)-1].span
	if strings.Contains(o.command, "--from-survivor") {
		source = span{j.began, o.ended}
	}
	j.cluster.history.addRewind(rewind{o.span, source, o.code == done && len(j.restores) == 0})
	j.restores = append(j.restores, o)
}

// dataLost says whether a restore has begun, or the faults have taken the data of half of the masters.
func (j *judge) dataLost() bool {
	return len(j.restores) > 0 || slices.ContainsFunc(j.memberships(), func(masters []Host) bool {
		whole := slices.DeleteFunc(slices.Clone(masters), func(h Host) bool {
			return slices.ContainsFunc(j.striker.blows, func(b *blow) bool { return b.Host == h && b.losesData() })
		})
		return len(whole) <= len(masters)/2
	})
}

func (j *judge) memberships() [][]Host {
	all := [][]Host{j.Before.Masters, j.After.Masters}
	if j.Stale != nil {
		all = append(all, j.Stale.Masters)
	}
	return all
}

// recovery judges the cluster with which the operator is content. The last status has shown that it works.
func (j *judge) recovery(ctx context.Context) {
	if err := j.cluster.matches(ctx, j.After); err != nil && ctx.Err() == nil {
		j.journal.violation(wayBack, "status shows nothing left to do, but %v", err)
	}
	if err := j.cluster.editsStay(ctx); err != nil && ctx.Err() == nil {
		j.journal.violation(foreignSurvive, "%v", err)
	}
	for _, b := range j.striker.blows {
		wiped := j.struck(span{b.began, time.Now()}, func(o *blow) bool { return o.Kind == wipedDisk && o.Host == b.Host })
		if b.needsRepair() && !wiped && slices.Contains(j.After.hosts(), b.Host) && fingerprint(j.cluster.file(b.Host, b.Target)) == b.left {
			j.journal.violation(wayBack, "status shows nothing left to do, but this is still there: %s", b.Fault)
		}
	}
}

// needsRepair leaves out the damage that can do no harm, as docs/health.md lists it.
func (b *blow) needsRepair() bool {
	// Only a pod cannot follow a link.
	harmless := b.Kind == linkToCopy && !strings.HasPrefix(b.Target, "/etc/kubernetes/pki/") && !strings.HasPrefix(b.Target, "/etc/installer/vip/")
	return b.Kind.damagesFile() && !harmless && !slices.ContainsFunc([]string{
		// Nothing that runs reads these, and the installer writes them anew before it needs them.
		"/etc/installer/done/*", "/etc/installer/kubeadm*.yaml", "/etc/installer/places", "/var/lib/installer/vip/status.json",
		// These are the user's to change.
		"/etc/kubernetes/super-admin.conf", "/etc/crictl.yaml",
	}, func(pattern string) bool {
		matches, _ := path.Match(pattern, b.Target)
		return matches
	})
}

// round judges what is known only once the clients have stopped.
func (j *judge) round() (undecided error) {
	for _, outage := range j.cluster.quorum.outages(span{j.began, time.Now()}) {
		// A restore stops etcd by design.
		restoring := len(j.restores) > 0 && outage.ended.After(j.restores[0].began) && outage.began.Before(j.restores[len(j.restores)-1].ended)
		explained := restoring || j.cluster.quorum.faultsExplain(outage, j.striker.blows, j.memberships())
		text := "etcd served nothing from " + j.journal.clock(outage.began) + " to " + j.journal.clock(outage.ended)
		if explained {
			j.journal.printf("%s, as the faults or a restore explain", text)
		} else {
			j.journal.violation(keepsQuorum, "%s", text)
		}
	}
	if err := j.cluster.history.check(); errors.Is(err, errUndecided) {
		undecided = err
	} else if err != nil {
		j.journal.violation(linearizable, "%v", err)
	}
	for _, harm := range j.cluster.planted.harmedFiles() {
		j.journal.violation(foreignSurvive, "%s", harm)
	}
	logs := []string{j.journal.roundDir(), j.cluster.home(".local/state/installer/lab/logs"), j.cluster.home("rival-state/installer/lab/logs")}
	for _, leak := range j.cluster.planted.leaks(logs...) {
		j.journal.violation(secretsStay, "%s", leak)
	}
	return undecided
}

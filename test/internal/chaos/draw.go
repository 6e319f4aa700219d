package chaos

import (
	"cmp"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
)

func firstShape() Shape {
	return Shape{Masters: []Host{"m1", "m2", "m3"}, Workers: []Host{"n1"}, Version: releases()[0], AuditDays: 10, SnapshotCount: 10000, MaxPods: 100}
}

// Draw gives a seed's endless schedule. Nothing that happens in a run changes it.
func Draw(seed uint64) iter.Seq[Round] {
	return func(yield func(Round) bool) {
		d := dice{rand.New(rand.NewPCG(seed, 0))}
		past := []Shape{firstShape()}
		for {
			r := d.round(past)
			if !yield(r) {
				return
			}
			past = append(past, r.After)
		}
	}
}

type dice struct{ *rand.Rand }

func (d dice) chance(percent int) bool { return d.IntN(100) < percent }

func pick[T any](d dice, from ...T) T { return from[d.IntN(len(from))] }

type weighted[T any] struct {
	weight int
	value  T
}

func pickWeighted[T any](d dice, from []weighted[T]) T {
	var all []T
	for _, w := range from {
		all = append(all, slices.Repeat([]T{w.value}, w.weight)...)
	}
	return pick(d, all...)
}

// move is an operation with its result, and the seconds that it usually takes.
type move struct {
	Operation
	after Shape
	takes int
}

func (d dice) round(past []Shape) Round {
	before := past[len(past)-1]
	m := pickWeighted(d, d.moves(before))
	r := Round{Number: len(past), Before: before, After: m.after, Operation: m.Operation}
	if earlier := pick(d, past...); m.after.String() == before.String() && earlier.String() != before.String() && d.chance(40) {
		r.Stale = &earlier
	}
	if d.chance(20) {
		rival := pick(d, "apply --yes", "certs renew --yes", "reboot --yes --hosts "+string(pick(d, before.Masters...)))
		r.Rival, r.RivalAt = &Operation{"second operator", rival}, d.IntN(m.takes/2+1)
	}
	if words := strings.Fields(r.Operation.Command); words[0] == "delete" && d.chance(40) {
		// The host is removed while it is away, and then comes back.
		r.Operation.Command += " --force"
		r.Faults = []Fault{{Kind: pick(d, powerCut, isolation), Host: Host(words[len(words)-1]), At: -5, For: 45}}
	}
	for range 3 + d.IntN(4) {
		f := d.fault(r, m.takes)
		if len(r.Faults) > 0 && !f.Kind.hitsRun() && d.chance(25) {
			f.At = r.Faults[len(r.Faults)-1].At
		}
		r.Faults = append(r.Faults, f)
		// One cause often harms two hosts alike.
		if f.Host != "" && f.Peer == "" && d.chance(15) {
			f.Host = pick(d, without(r.Before.Masters, f.Host)...)
			r.Faults = append(r.Faults, f)
		}
	}
	slices.SortStableFunc(r.Faults, func(a, b Fault) int { return cmp.Compare(a.At, b.At) })
	return r
}

func (d dice) moves(s Shape) []weighted[move] {
	keeping := func(name, command string, takes int) move { return move{Operation{name, command}, s, takes} }
	key := pick(d, "encryption-key", "encryption-key", "service-account-key --now", "ca")
	moves := []weighted[move]{
		{4, keeping("apply", pick(d, "apply", "apply --yes", "apply --yes --prune"), 20)},
		{2, keeping("status", "status", 15)},
		{8, d.joinOrDelete(s)},
		{3, d.reconfigure(s)},
		{3, keeping("reboot", "reboot --yes --hosts "+string(pick(d, s.hosts()...)), 30)},
		{2, keeping("rotate", "rotate "+key+" --yes", 100)},
		{2, keeping("renew", "certs renew --yes", 25)},
		{2, keeping("backup", "backup --out FILE", 8)},
		{2, keeping("restore", "restore --from FILE --yes", 60)},
	}
	if next := slices.Index(releases(), s.Version) + 1; next < len(releases()) {
		s.Version = releases()[next]
		moves = append(moves, weighted[move]{1, move{Operation{"upgrade", "apply --yes"}, s, 180}})
	}
	return moves
}

// joinOrDelete keeps three masters and a worker, since with fewer a restart pauses the API by design.
func (d dice) joinOrDelete(s Shape) move {
	for _, h := range allHosts() {
		if slices.Contains(s.hosts(), h) {
			continue
		}
		flag, list := "--masters", &s.Masters
		if d.chance(40) {
			flag, list = "--nodes", &s.Workers
		}
		*list = slices.Concat(*list, []Host{h})
		return move{Operation{"join", fmt.Sprintf("join --yes %s %s", flag, h)}, s, 30}
	}
	flag, list := "--masters", &s.Masters
	if len(s.Workers) > 1 {
		flag, list = "--nodes", &s.Workers
	}
	h := pick(d, *list...)
	*list = without(*list, h)
	return move{Operation{"delete", fmt.Sprintf("delete --yes %s %s", flag, h)}, s, 20}
}

func (d dice) reconfigure(s Shape) move {
	*pick(d, &s.AuditDays, &s.SnapshotCount, &s.MaxPods)++
	return move{Operation{"reconfigure", "apply --yes"}, s, 45}
}

func faultWeights() []weighted[FaultKind] {
	return []weighted[FaultKind]{
		{8, powerCut}, {4, isolation}, {5, partition}, {5, oneWay}, {7, frozenProcess}, {7, killedProcess}, {5, fullDisk}, {3, wipedDisk}, {2, lostEtcd},
		{5, deletedFile}, {5, emptiedFile}, {5, shortFile}, {3, linkToCopy}, {3, linkToForeign}, {6, killedRun}, {2, stoppedRun}, {2, frozenRun},
	}
}

func (d dice) fault(r Round, takes int) Fault {
	f := Fault{At: d.IntN(takes + 1), Kind: pickWeighted(d, faultWeights())}
	if f.Kind.ends() {
		f.For = 5 + d.IntN(45)
	}
	if f.Kind.hitsRun() {
		return f
	}
	if d.chance(30) {
		f.At = -1 - d.IntN(10)
	}
	// A host that joins or leaves is in one of the lists, and so half as likely.
	hosts := slices.Concat(r.Before.hosts(), r.After.hosts())
	f.Host = pick(d, hosts...)
	switch {
	case f.Kind == partition || f.Kind == oneWay:
		f.Peer = pick(d, without(append(hosts, operatorSide, operatorSide), f.Host)...)
		if d.chance(50) {
			f.Host, f.Peer = f.Peer, f.Host
		}
	case f.Kind == frozenProcess || f.Kind == killedProcess:
		programs := []string{"kubelet", "containerd", "kube-proxy", "flanneld"}
		if slices.Contains(r.Before.Masters, f.Host) {
			programs = append(programs, "etcd", "etcd", "kube-apiserver", "kube-apiserver", "kube-controller", "kube-scheduler")
		} else {
			programs = append(programs, "installer-vip")
		}
		f.Target = pick(d, programs...)
	case f.Kind == lostEtcd:
		f.Host = pick(d, r.Before.Masters...)
	case f.Kind.damagesFile():
		f.Pick = d.IntN(1 << 20)
		if d.chance(5) {
			f.Host = operatorSide
		}
	}
	return f
}

func without[T comparable](all []T, unwanted T) []T {
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return item == unwanted })
}

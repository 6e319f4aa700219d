// Package chaos takes one lab cluster through random operations under random faults, and checks invariants.
package chaos

import (
	"fmt"
	"slices"
	"strings"
)

// Host names one of the lab's hosts. Its first letter says nothing of its role here.
type Host string

// operatorSide stands for the operator's machine where a host could stand.
const operatorSide Host = "operator"

func allHosts() []Host { return []Host{"m1", "m2", "m3", "n1", "s1"} }

// releases are the versions that a cluster goes through.
func releases() []string { return []string{"v1.33.4", "v1.34.0", "v1.34.3"} }

// Shape is what a Clusterfile asks for.
type Shape struct {
	Masters, Workers []Host
	Version          string
	// Each of these is a setting that restarts another program.
	AuditDays, SnapshotCount, MaxPods int
}

func (s Shape) hosts() []Host { return slices.Concat(s.Masters, s.Workers) }

func (s Shape) String() string {
	return fmt.Sprintf("masters %v, workers %v, %s, settings %d/%d/%d", s.Masters, s.Workers, s.Version, s.AuditDays, s.SnapshotCount, s.MaxPods)
}

// Operation is a command line of the installer's. In it, a host's name stands for its address, and FILE for a backup.
type Operation struct {
	Name, Command string
}

// Round is one operation with its faults. It begins and ends with a cluster that works.
type Round struct {
	Number        int
	Before, After Shape
	Operation     Operation
	// Stale is an earlier Clusterfile that the operation is first run with.
	Stale *Shape `json:",omitempty"`
	// Rival is what a second operator runs, RivalAt seconds later.
	Rival   *Operation `json:",omitempty"`
	RivalAt int        `json:",omitempty"`
	Faults  []Fault
}

func (r Round) String() string {
	lines := []string{fmt.Sprintf("round %d: %s (%s), to get %s", r.Number, r.Operation.Name, r.Operation.Command, r.After)}
	if r.Stale != nil {
		lines = append(lines, fmt.Sprintf("from a stale file: %s", r.Stale))
	}
	if r.Rival != nil {
		lines = append(lines, fmt.Sprintf("at %d s, a second operator: %s", r.RivalAt, r.Rival.Command))
	}
	for _, f := range r.Faults {
		lines = append(lines, fmt.Sprintf("at %d s: %s", f.At, f))
	}
	return strings.Join(lines, "\n  ")
}

// FaultKind is a way to do harm.
type FaultKind string

const (
	powerCut      FaultKind = "power cut"
	isolation     FaultKind = "isolation"
	partition     FaultKind = "partition"
	oneWay        FaultKind = "one-way partition"
	frozenProcess FaultKind = "frozen process"
	killedProcess FaultKind = "killed process"
	fullDisk      FaultKind = "full disk"
	wipedDisk     FaultKind = "wiped disk"
	lostEtcd      FaultKind = "erased etcd"
	deletedFile   FaultKind = "deleted file"
	emptiedFile   FaultKind = "emptied file"
	shortFile     FaultKind = "file cut short"
	linkToCopy    FaultKind = "link to a copy"
	linkToForeign FaultKind = "link to another's file"
	killedRun     FaultKind = "killed installer"
	stoppedRun    FaultKind = "interrupted installer"
	frozenRun     FaultKind = "frozen installer"
)

// ends says whether the fault is lifted after a time.
func (k FaultKind) ends() bool {
	return slices.Contains([]FaultKind{powerCut, isolation, partition, oneWay, frozenProcess, fullDisk, frozenRun}, k)
}

func (k FaultKind) damagesFile() bool {
	return slices.Contains([]FaultKind{deletedFile, emptiedFile, shortFile, linkToCopy, linkToForeign}, k)
}

func (k FaultKind) hitsRun() bool { return k == killedRun || k == stoppedRun || k == frozenRun }

// Fault is one piece of harm.
type Fault struct {
	Kind FaultKind
	// At counts the seconds in which the round's commands have run. One below zero strikes so long before the first.
	At int
	// For is its length in seconds, from the first command on.
	For        int  `json:",omitempty"`
	Host, Peer Host `json:",omitempty"`
	// Target is a process, or a file. Without one, Pick chooses among the files that the host has then.
	Target string `json:",omitempty"`
	Pick   int    `json:",omitempty"`
}

func (f Fault) String() string {
	text := string(f.Kind)
	if f.Target != "" {
		text += " " + f.Target
	}
	switch {
	case f.Peer != "":
		text += fmt.Sprintf(" from %s to %s", f.Host, f.Peer)
	case f.Host != "":
		text += fmt.Sprintf(" on %s", f.Host)
	}
	if f.For > 0 {
		text += fmt.Sprintf(", for %d s", f.For)
	}
	return text
}

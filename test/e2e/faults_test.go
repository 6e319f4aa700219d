package e2e

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"
	"time"
)

// faultKind is harm done to a host, the network or a run. Bad input to a command is not counted as a fault.
type faultKind string

const (
	powerCut      faultKind = "a host's power cut"
	diskWiped     faultKind = "a host's disk wiped"
	packetsLost   faultKind = "packets dropped or rejected"
	mirrorGone    faultKind = "the mirror taken away"
	runKilled     faultKind = "the installer killed"
	processHarmed faultKind = "a process frozen, stopped or killed"
	tableFlushed  faultKind = "the VIP's table flushed"
	hostSpoilt    faultKind = "a host's settings, files or ports spoilt"
	alarmRaised   faultKind = "an alarm raised in etcd"
	certsExpired  faultKind = "a cluster's certificates left to expire"
)

// injected counts the faults of all scenarios, which run one at a time.
var injected = map[faultKind]int{}

func TestMain(m *testing.M) {
	began := time.Now()
	code, total := m.Run(), 0
	for _, kind := range slices.Sorted(maps.Keys(injected)) {
		total += injected[kind]
		fmt.Printf("MEASURED %3d faults: %s\n", injected[kind], kind)
	}
	if total > 0 {
		fmt.Printf("MEASURED %3d faults in all, in %s\n", total, time.Since(began).Round(time.Second))
	}
	os.Exit(code)
}

// harm runs a script that injects a fault on a host.
func (l lab) harm(kind faultKind, host, script string, args ...string) string {
	l.t.Helper()
	output := l.sh(host, script, args...)
	injected[kind]++
	return output
}

// strike runs a command of bin/lab that injects a fault.
func (l lab) strike(args ...string) {
	l.t.Helper()
	kind, known := map[string]faultKind{"stop": powerCut, "cut": packetsLost, "wipe": diskWiped, "mirror": mirrorGone}[args[0]]
	if !known {
		l.failf("lab %s is no fault", args[0])
	}
	l.lab(args...)
	injected[kind]++
}

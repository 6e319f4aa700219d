package render

import (
	"archive/tar"
	"bytes"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/templates"
)

// disk stands in for stat -f. The folder is on a disk of 10,000 KiB with $FREE free, and so is kubelet's unless $APART is set.
const disk = `disk() { if [ "$1" = "$folder" ] || [ -z "$APART" ]; then echo "10000 $FREE"; else echo "77777 77777"; fi; }`

func TestASnapshotIsTakenOnlyWhereItLeavesRoom(t *testing.T) {
	// A database of 100 KiB needs 200, and leaves 100 and 5% of the disk. Each old snapshot has 100 KiB.
	for name, c := range map[string]struct {
		floor, apart string
		free         int
		cut          string
		fits         bool
		left         string
	}{
		"enough":                        {floor: "15 0", free: 2300, fits: true, left: "1 2 3"},
		"the oldest makes room":         {floor: "15 0", free: 2299, fits: true, left: "2 3"},
		"all but the newest make room":  {floor: "15 0", free: 2100, fits: true, left: "3"},
		"pruning would not help":        {floor: "15 0", free: 2099, left: "1 2 3"},
		"the newest is cut short":       {floor: "15 0", free: 2200, cut: "3", fits: true, left: "2 3"},
		"the last good one is the rest": {floor: "15 0", free: 2150, cut: "3", fits: true, left: "2"},
		"a threshold in bytes":          {floor: "15 5000", free: 5000, left: "1 2 3"},
		"a disk that is not kubelet's":  {floor: "15 5000", apart: "yes", free: 800, fits: true, left: "1 2 3"},
		"that disk, nearly full":        {floor: "0 0", apart: "yes", free: 500, left: "1 2 3"},
	} {
		dir := t.TempDir()
		for _, day := range []string{"1", "2", "3"} {
			var archive bytes.Buffer
			w := tar.NewWriter(&archive)
			_ = w.WriteHeader(&tar.Header{Name: "etcd.db", Size: 100<<10 - 1536}) // A buffer takes everything.
			_, _ = w.Write(make([]byte, 100<<10-1536))
			_ = w.Close()
			if day == c.cut {
				archive.Truncate(60 << 10)
			}
			for _, owner := range []string{"m1", "m2"} {
				if err := os.WriteFile(filepath.Join(dir, owner+"-2026010"+day+"T000000Z.backup"), archive.Bytes(), 0o600); err != nil {
					t.Fatal(err)
				}
			}
		}
		functions := regexp.MustCompile(`(?ms)^(?:own_snapshots|find_room)\(\) \{$.*?^\}`).FindAllString(templates.Text("host/backup.sh"), -1)
		script := fmt.Sprintf("folder=$1 own=m1\n%s\n%s\nfind_room 100 %s /kubelet; rm -f $doomed", strings.Join(functions, "\n"), disk, c.floor)
		cmd := exec.CommandContext(t.Context(), "sh", "-euc", script, "sh", dir)
		cmd.Env = append(os.Environ(), fmt.Sprint("FREE=", c.free), "APART="+c.apart)
		out, err := cmd.CombinedOutput()
		days := func(owner string) (all []string) {
			paths, _ := filepath.Glob(dir + "/" + owner + "-*") // The pattern is well formed.
			for _, path := range paths {
				all = append(all, filepath.Base(path)[10:11])
			}
			return all
		}
		if left := strings.Join(days("m1"), " "); (err == nil) != c.fits || left != c.left || len(days("m2")) != 3 || !c.fits && cmd.ProcessState.ExitCode() != 30 {
			t.Errorf("%s: got %v, with %q left, and %v of another master's:\n%s", name, err, left, days("m2"), out)
		}
	}
}

func clusterWith(t *testing.T, more string) *Cluster {
	t.Helper()
	return clusterAt(t, "v1.34.3", more)
}

func TestSnapshotsKeepClearOfTheHighestEvictionThreshold(t *testing.T) {
	for fields, want := range map[string]string{
		"": "15 0",
		"evictionHard: {nodefs.available: 0%, imagefs.available: 100%}":                          "0 0",
		"evictionHard: {nodefs.available: 20.5%, imagefs.available: 2Gi}":                        "21 2097152",
		"evictionSoft: {nodefs.available: 30%}\nevictionSoftGracePeriod: {nodefs.available: 1m}": "30 0",
	} {
		c := clusterWith(t, "---\napiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"+fields+"\n")
		if got := (view{Cluster: c}).EvictionFloor(); got != want {
			t.Errorf("%s: got %s, want %s", fields, got, want)
		}
	}
}

func TestMastersAtUsualAddressesTakeSnapshotsAtDifferentTimes(t *testing.T) {
	c := clusterWith(t, "")
	for _, masters := range []string{
		"192.0.2.11 192.0.2.12 192.0.2.13 192.0.2.14 192.0.2.15", "192.0.2.10 192.0.2.20 192.0.2.30", "10.0.1.10 10.0.2.10 10.0.3.10", "fd00::1 fd00::2 fd00::3",
	} {
		seen := map[string]bool{}
		for _, address := range strings.Fields(masters) {
			v := view{Cluster: c, Node: Node{IPs: clusterfile.Addresses{netip.MustParseAddr(address)}}}
			for _, time := range []string{v.BackupPacing(), strings.Join(v.BackupTimes(), " ")} {
				if seen[time] {
					t.Errorf("two of %s have %s", masters, time)
				}
				seen[time] = true
			}
		}
	}
}

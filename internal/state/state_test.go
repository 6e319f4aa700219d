package state

import (
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd/api"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func put(t *testing.T, path, text string) {
	t.Helper()
	check(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func caOf(id string) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte(id)})
}

func cluster(id string, masters ...string) Cluster {
	return Cluster{ID: id, CA: Described(&api.Cluster{CertificateAuthorityData: caOf(id)}).CA, Masters: masters, Addresses: masters}
}

func silent([]string, string) bool { return false }

// claim also writes a kubeconfig, and gives the folder below the name's.
func claim(t *testing.T, f Folder, c Cluster, serves Serves) string {
	t.Helper()
	dir, err := f.Claim(c, serves)
	check(t, err)
	put(t, filepath.Join(dir, Kubeconfig), c.ID)
	return strings.TrimPrefix(dir, string(f))
}

func TestTheNameStaysWithItsClusterUntilThatIsGone(t *testing.T) {
	f := Folder(t.TempDir())
	a, b := cluster("a", "m1"), cluster("b", "m2")
	for _, c := range []struct {
		reset   Cluster
		claims  Cluster
		wantDir string
	}{
		{claims: a}, {claims: b, wantDir: "/clusters/b"}, {claims: a},
		{reset: b, claims: cluster("c", "m3"), wantDir: "/clusters/c"},
		{reset: a, claims: cluster("c", "m3"), wantDir: "/clusters/c"},
		{claims: cluster("d", "m4")},
		{claims: a, wantDir: "/clusters/a"},
	} {
		if c.reset.ID != "" {
			check(t, f.Release(c.reset))
			if kept := exists(filepath.Join(string(f), Kubeconfig)); kept != (c.reset.ID == "b") || exists(f.apart("b")+"/kubeconfig") {
				t.Errorf("the reset of %s removed the wrong kubeconfig", c.reset.ID)
			}
		}
		if got := claim(t, f, c.claims, silent); got != c.wantDir {
			t.Errorf("%s got %q, want %q", c.claims.ID, got, c.wantDir)
		}
	}
}

func TestAClusterOnWipedHostsTakesTheName(t *testing.T) {
	elsewhere := cluster("b", "m1", "m2", "m3")
	elsewhere.Bastion = "other-site"
	for name, c := range map[string]struct {
		next         Cluster
		served, want bool
	}{
		"the same masters":             {cluster("b", "m1", "m2", "m3"), true, true},
		"one of them":                  {cluster("b", "m1"), false, true},
		"one that the old one gave up": {cluster("b", "m1"), true, false},
		"behind another bastion":       {elsewhere, false, false},
	} {
		f := Folder(t.TempDir())
		claim(t, f, cluster("a", "m1", "m2", "m3"), silent)
		if got := claim(t, f, c.next, func([]string, string) bool { return c.served }); (got == "") != c.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestAFolderWithoutALedgerBelongsToItsKubeconfig(t *testing.T) {
	twin := cluster("b", "m2")
	twin.CA, twin.OwnCA = cluster("a").CA, true
	for name, c := range map[string]struct {
		first Cluster
		want  string
	}{
		"its cluster":                 {cluster("a", "m9"), ""},
		"another":                     {cluster("b", "m2"), "/clusters/b"},
		"another with the same CA":    {twin, "/clusters/b"},
		"a new one on the same hosts": {cluster("b", "m1"), ""},
		"one with a path for its ID":  {cluster("../x", "m2"), "/clusters/" + fileWord("../x")},
	} {
		f := Folder(t.TempDir())
		put(t, filepath.Join(string(f), Kubeconfig), fmt.Sprintf("{apiVersion: v1, kind: Config, current-context: x, contexts: [{name: x, context: {cluster: x}}],"+
			" clusters: [{name: x, cluster: {server: 'https://m1:6443', certificate-authority-data: %s}}]}", base64.StdEncoding.EncodeToString(caOf("a"))))
		if got := claim(t, f, c.first, silent); got != c.want || strings.Contains(got, "..") {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
		if c.want != "" && claim(t, f, cluster("a", "m1"), silent) != "" {
			t.Errorf("%s: the folder's own cluster lost it", name)
		}
	}
}

func TestOnlyAClustersOwnFilesAreLeftWhereItPrunes(t *testing.T) {
	f := Folder(t.TempDir())
	dir := filepath.Join(string(f), Backups)
	name := func(n int) string { return fmt.Sprintf("20300101T00000%dZ-v1.34.3.backup", n) }
	inside := func(path string) string {
		text, _ := os.ReadFile(path) // What cannot be read names no cluster.
		return string(text)
	}
	write := func(id string, n int) {
		check(t, f.Prunable(id, Backups, inside, func(string, string) {}, func() error { put(t, filepath.Join(dir, name(n)), ""); return nil }))
	}
	for n, id := range []string{"", "a", "b"} {
		put(t, filepath.Join(dir, name(n)), id)
	}
	claim(t, f, cluster("a", "m1"), silent)
	write("a", 3)
	write("a", 4)
	if !exists(filepath.Join(dir, name(1))) || !exists(filepath.Join(dir, name(3))) {
		t.Error("the cluster's own backups were moved")
	}
	check(t, f.Release(cluster("a")))
	claim(t, f, cluster("c", "m1"), silent)
	write("c", 5)
	for n, where := range []string{"clusters/unknown", "clusters/a", "clusters/b", "clusters/a", "clusters/a", "."} {
		if !exists(filepath.Join(string(f), where, Backups, name(n))) {
			t.Errorf("backup %d is not in %s", n, where)
		}
	}
}

func TestAMergeTakesNoLiveClustersContext(t *testing.T) {
	f := Folder(t.TempDir())
	claim(t, f, cluster("old", "m1"), silent)
	claim(t, f, cluster("a", "m1"), silent)
	claim(t, f, cluster("b", "m2"), silent)
	unmarked := func(id, server string) Cluster { return Cluster{CA: cluster(id).CA, Addresses: []string{server}} }
	for i, c := range []struct {
		id   string
		held Cluster
		want string
	}{
		{"a", Cluster{}, "x"}, {"b", Cluster{}, "x.b"},
		{"a", cluster("a"), "x"}, {"b", cluster("a"), "x.b"}, {"a", cluster("b"), "x.a"}, {"a", cluster("old"), "x"},
		{"a", unmarked("a", "m7"), "x"}, {"b", unmarked("b", "m2"), "x"}, {"a", unmarked("z", "m7"), "x.a"}, {"a", unmarked("z", "m1"), "x"},
	} {
		merged := map[string]Cluster{}
		if c.held.CA != "" {
			merged["x"] = c.held
		}
		if got, err := f.ContextName(c.id, "x", merged); got != c.want {
			t.Errorf("case %d: got %q, %v, want %q", i, got, err, c.want)
		}
	}
}

func TestLogsArePrunedAndListedByCluster(t *testing.T) {
	f := Folder(t.TempDir())
	unmarked := filepath.Join(string(f), logs, "20200101T000000Z-apply.log")
	put(t, unmarked, "")
	run := func(id string, n int) string {
		l, err := f.OpenLog(fmt.Sprint("apply", n), []string{"m-" + id})
		check(t, err)
		claim(t, f, cluster(id, "m-"+id), silent)
		check(t, errors.Join(l.Assign(id), l.Close()))
		return l.Name()
	}
	first, second := run("a", 0), run("b", 0)
	check(t, f.Release(cluster("a")))
	for n := range keptLogs + 5 {
		run("c", n)
	}
	if !exists(unmarked) || !exists(first) || !exists(second) || !strings.HasPrefix(second, f.apart("b")) {
		t.Error("another cluster's log is gone or misplaced")
	}
	if got, err := f.Logs("c", nil); len(got) != keptLogs {
		t.Errorf("got %d logs, %v", len(got), err)
	}
	if got, err := f.Logs("", []string{"m-b"}); len(got) != 1 || got[0] != second {
		t.Errorf("got %v, %v", got, err)
	}
}

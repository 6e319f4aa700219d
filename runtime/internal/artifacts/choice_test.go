package artifacts

import (
	"fmt"
	"strings"
	"testing"

	"github.com/installer/installer/pkg/clusterfile"
)

func TestAVersionIsChosenFromTheFileTheRecordTheDefaultAndTheBundle(t *testing.T) {
	// The last column is what a join installs, what an apply installs, and what the record has after the apply.
	for name, c := range map[string][4]string{
		"a new cluster":                     {"", "", "", "3.6.14 3.6.14 3.6.14"},
		"a newer default":                   {"", "3.6.5", "", "3.6.5 3.6.14 3.6.14"},
		"an older default":                  {"", "3.6.18", "", "3.6.18 3.6.18 3.6.18"},
		"an older version in the file":      {"3.6.5", "3.6.18", "", "3.6.5 3.6.5 3.6.5"},
		"an upgrade":                        {"", "3.5.33", "", "3.6.14 3.6.14 3.6.14"},
		"a restore from before an upgrade":  {"", "3.7.1", "", "3.6.14 3.6.14 3.6.14"},
		"an old bundle":                     {"", "3.6.5", "3.5.33 3.6.5", "3.6.5 3.6.5 3.6.5"},
		"a bundle older than the cluster":   {"", "3.6.14", "3.6.5", "3.6.5 3.6.5 3.6.14"},
		"a bundle that lacks the file's":    {"3.6.18", "3.6.18", "3.6.5", "3.6.18 3.6.18 3.6.18"},
		"a bundle with another minor alone": {"", "3.6.5", "3.5.33", "3.6.5 3.6.14 3.6.14"},
	} {
		choice := Choice{Name: EtcdName, Pinned: c[0], Recorded: c[1], Default: "3.6.14", Bundled: strings.Fields(c[2])}
		if got := choice.Installed(false) + " " + choice.Installed(true) + " " + choice.Next(); got != c[3] {
			t.Errorf("%s: got %s, want %s", name, got, c[3])
		}
	}
	if got := (Choice{Name: RuncName, Recorded: "1.5.4", Default: "1.4.4"}).Installed(true); got != "1.5.4" {
		t.Errorf("a later minor of runc became %s", got)
	}
}

func TestAClusterfileMayNameEveryDefault(t *testing.T) {
	for minor := 33; ; minor++ {
		r, err := ReleaseOf(minor, 0)
		if err != nil {
			return
		}
		text := fmt.Sprintf("apiVersion: installer/v1\nkind: Cluster\nmetadata: {name: prod}\nspec: {kubernetes: %s, masters: [192.0.2.11], "+
			"versions: {containerd: %s, runc: %s, etcd: %s}}\n", r.Kubernetes, r.Containerd, r.Runc, r.EtcdTag)
		must(clusterfile.Parse(strings.NewReader(text), "Clusterfile", "/"))
	}
}

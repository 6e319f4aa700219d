package op_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/step"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// show is the plan with the order between lanes, which the operator's view leaves out.
func show(p planned) string {
	var text strings.Builder
	for _, line := range p.Diff {
		fmt.Fprintln(&text, line)
	}
	for _, stage := range p.Stages {
		fmt.Fprintln(&text, stage.Title)
		for _, lane := range stage.Lanes {
			fmt.Fprintf(&text, "  %s\n", lane.Name)
			for _, s := range lane.Steps {
				fmt.Fprintf(&text, "    %s%s%s", s, showRefs("needs", s.Needs), showRefs("after", s.After))
				if wipe, _ := s.Action.(step.Wipe); wipe.Confirm {
					text.WriteString(" [once its member is gone]")
				}
				if s.Disrupts != "" {
					text.WriteString(" ! " + s.Disrupts)
				}
				text.WriteString("\n")
			}
		}
	}
	for _, warning := range p.Warnings {
		fmt.Fprintln(&text, "warning:", warning)
	}
	return text.String()
}

func showRefs(word string, refs []plan.Ref) (text string) {
	for _, ref := range refs {
		text += " " + ref.Action + strings.TrimPrefix(strings.TrimSuffix(ref.Host+"/"+ref.Subject, "/"), "192.0.2")
	}
	if text == "" {
		return ""
	}
	return " [" + word + text + "]"
}

func TestPlansMatchTheirGoldenFiles(t *testing.T) {
	for _, c := range []struct {
		name, before string
		mishap       func(reporter, *world)
		command      command
	}{
		{"create-one", "", nil, apply("m1")},
		{"create-six", "", nil, apply("m1 m2 m3 w1 w2 w3")},
		{"unchanged", three, nil, apply(three)},
		{"join", "m1", nil, join(three, "m2 m3 w1")},
		{"delete-master", three, nil, remove(three, "m1")},
		{"delete-dead-master", three, off("m2"), remove(three, "m2").forced()},
		{"repair", three, func(_ reporter, w *world) { w.reimage("m2"); delete(w.Nodes, "w1") }, apply(three)},
		{"rotate-ca", three, nil, rotate(three, record.CAs)},
		{"rotate-service-account-key", three, nil, rotate(three, record.TokenKey)},
		{"rotate-encryption-key", three, nil, rotate(three, record.EncryptionKey)},
		{"external-create", "", installedOutside(""), outside(apply("m1 m2 w1"))},
		{"external-unchanged", "", installedOutside(three), outside(apply(three))},
		{"external-join", "", installedOutside("m1 m2", off("m1")), outside(join("m1 m2 m3", "m3"))},
		{"external-delete", "", installedOutside(three), outside(remove(three, "m1"))},
		{"external-repair", "", installedOutside(three, reimaged("m2")), outside(apply(three))},
		{"external-new-certificate", "", installedOutside(three), outside(apply(three)).bringing("ca", "new")},
		{"external-new-ca", "", installedOutside(three), outside(apply(three)).bringing("new", "cert")},
		{"external-reset", "", installedOutside("m1 w1"), outside(reset("m1 w1"))},
		{"site-create", "", nil, onSite(apply("m1 w1"))},
		{"site-enable", "m1 w1", nil, onSite(apply("m1 w1"))},
		{"site-join", "", settle("m1"), onSite(join("m1 m2 w1", "m2 w1"))},
		{"site-delete", "", settle(three), onSite(remove(three, "m1"))},
		{"site-disable", "", settle("m1 w1"), bare(apply("m1 w1")).pruning()},
		{"upgrade", "", belowEtcdsFloor(three + " w2 w3"), batched(apply(three+" w2 w3"), 2)},
		{"upgrade-and-add", "", installed("v1.37.0", "m1"), apply("m1 m2 w1")},
		{"reconfigure", three, nil, withFlag(three, "v")},
		{"new-name", three, nil, with("api: {extraSANs: [api.example.com]}")},
		{"renew", three, nil, renew(three)},
		{"reset", three, nil, reset(three)},
		{"takeover", "", adopted(kubeadms), asAdopted(apply(kubeadms))},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := built(t, c.before)
			if c.mishap != nil {
				c.mishap(t, w)
			}
			got, path := show(must(w.plan(c.command))), filepath.Join("testdata", c.name+".golden")
			if *update {
				if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			if want := string(must(os.ReadFile(path))); got != want {
				t.Errorf("got:\n%s\nwant:\n%s\nif that is meant, run the test with -update", got, want)
			}
		})
	}
}

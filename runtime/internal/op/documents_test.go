package op_test

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/render"
)

var documentPath = regexp.MustCompile(render.DocumentsDir + `/\S+`)

func (m *machine) documents() []string {
	return lists.Filter(slices.Collect(maps.Keys(m.Files)), func(path string) bool { return strings.HasPrefix(path, render.DocumentsDir) })
}

// refusesDocument says whether the API server lacks a document that its manifest names, or finds badFlag in one.
func (m *machine) refusesDocument() bool {
	return slices.ContainsFunc(documentPath.FindAllString(m.Files[render.APIManifest], -1), func(path string) bool {
		return !m.has(path) || strings.Contains(m.Files[path], badFlag)
	})
}

func (m *machine) pruneDocuments() {
	if m.has(render.APIManifest) {
		m.remove(lists.Filter(m.documents(), func(path string) bool { return !strings.Contains(m.Files[render.APIManifest], path) })...)
	}
}

// auditing gives the command a file whose audit policy is about this user.
func auditing(c command, user string) command {
	c.file = parse(fileText(c.listed()) + "---\napiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata, users: [" + user + "]}]\n")
	return c
}

// wantAuditing takes "" for no document.
func (w *world) wantAuditing(t reporter, user string, masters ...string) {
	t.Helper()
	for _, name := range masters {
		m := w.host(name)
		held := m.documents()
		if user == "" && len(held) == 0 {
			continue
		}
		if len(held) != 1 || user == "" || !strings.Contains(m.Files[held[0]], user) || !strings.Contains(m.Files[render.APIManifest], held[0]) {
			t.Fatalf("%s should audit %q, and has %v with the manifest %q", name, user, held, m.Files[render.APIManifest])
		}
	}
}

func TestABadDocumentStopsAtTheFirstMasterAlsoIfTheRunIsKilled(t *testing.T) {
	start, good, bad := built(t, three), auditing(apply(three), "alice"), auditing(apply(three), badFlag)
	start.do(t, good)
	for effects, complete := 0, false; !complete; effects++ {
		w := start.clone(t)
		complete = w.failAt(t, bad, "update", "m1", effects).complete
		if p := must(w.plan(bad)); p.Again {
			must(w.try(t, p, noFault, 1))
		}
		if _, err := w.try(t, must(w.plan(bad)), noFault, 1); err == nil || !strings.Contains(err.Error(), "its old files were put back and it works again") {
			t.Fatalf("after %d effects the run gave %v", effects, err)
		}
		w.wantAuditing(t, "alice", "m1", "m2", "m3")
	}
}

func TestDocumentsSurviveAJoinARepairAndARestoreAndGoWithTheFilesOwn(t *testing.T) {
	w := newWorld(t)
	w.do(t, auditing(apply("m1"), "alice"))
	from := w.backup(t, "m1")

	w.do(t, auditing(join("m1 m2", "m2"), "bob"))
	w.wantAuditing(t, "alice", "m1", "m2")

	for _, damage := range []func(string) func(*machine){editing, func(path string) func(*machine) { return removing(path) }} {
		damage(w.host("m2").documents()[0])(w.host("m2"))
		if got := changes(must(w.plan(auditing(apply("m1 m2"), "alice")))); !strings.HasSuffix(got, "update m2 ! restarts kube-apiserver, kube-scheduler, kubelet") {
			t.Fatalf("the repair is %q", got)
		}
		w.do(t, auditing(apply("m1 m2"), "alice"))
		w.wantSettled(t, auditing(apply("m1 m2"), "alice"))
	}

	// The record has the old document until the last master has the new one.
	w.failAt(t, auditing(apply("m1 m2"), "bob"), "update", "m2", 0)
	if got := changes(must(w.plan(auditing(apply("m1 m2"), "bob")))); strings.Contains(got, "update m1") {
		t.Fatalf("the rerun is %q", got)
	}
	w.do(t, auditing(apply("m1 m2"), "bob"))
	w.wantAuditing(t, "bob", "m1", "m2")

	w.reimage("m2")
	w.do(t, restore("m1 m2", from))
	w.wantAuditing(t, "alice", "m1", "m2")

	w.do(t, apply("m1 m2"))
	w.wantAuditing(t, "", "m1", "m2")
}

func TestAFlagThatNamesAFileWhichNothingSuppliesIsRefused(t *testing.T) {
	const file, hook = "/etc/kubernetes/pki/tokens.csv", "  hooks: [{name: a, when: %s, %s}]\n"
	const places = "files: [{source: /site/tokens, target: " + file + "}]"
	naming := func(c command, path, spec string) command {
		c.file = parse(fileText(c.listed()) + spec + "---\napiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n" +
			"apiServer: {extraArgs: [{name: token-auth-file, value: " + path + "}]}\n")
		c.inputs = new(cluster.Inputs)
		for _, hook := range c.file.Spec.Hooks {
			c.inputs.Hooks = append(c.inputs.Hooks, hookOf(hook, "1"))
		}
		return c
	}
	for name, c := range map[string]struct{ path, spec, holders, want string }{
		"on no master":              {file, "", "", "m1 (192.0.2.11): the flag token-auth-file of kube-apiserver names " + file + ", and nothing supplies"},
		"on all but one":            {file, "", "m1 m3", "m2 (192.0.2.12): the flag"},
		"on every master":           {file, "", "m1 m2 m3", ""},
		"there, but not in the pod": {"/etc/tokens.csv", "", "m1 m2 m3", "no volume brings that"},
		"the installer's own":       {"/etc/kubernetes/pki/ca.crt", "", "", ""},
		"placed by a hook":          {file, fmt.Sprintf(hook, "before-install", places), "", ""},
		"placed too late":           {file, fmt.Sprintf(hook, "after-install", places), "", "nothing supplies"},
		"a script may write it":     {file, fmt.Sprintf(hook, "before-install", "script: /site/a"), "", ""},
		"a script for workers":      {file, fmt.Sprintf(hook, "before-install", "role: node, script: /site/a"), "", "nothing supplies"},
		"the check is ignored":      {file, "  preflight: {ignore: [named-files]}\n", "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := built(t, three)
			for _, holder := range strings.Fields(c.holders) {
				w.host(holder).put("tokens", c.path)
			}
			if _, err := w.plan(naming(apply(three), c.path, c.spec)); (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}

	w := newWorld(t)
	w.host("m1").put("tokens", file)
	w.do(t, naming(apply("m1"), file, ""))
	from := w.backup(t, "m1")
	for _, c := range []command{join("m1 m2", "m2"), naming(restore("m1 m2", from), file, "")} {
		if _, err := w.plan(c); !strings.Contains(fmt.Sprint(err), "m2 (192.0.2.12): the flag token-auth-file") {
			t.Errorf("%s with a master that lacks it gave %v", c.name, err)
		}
	}
	w.host("m1").remove(file)
	if p := must(w.plan(naming(apply("m1"), file, ""))); !strings.Contains(fmt.Sprint(p.Warnings), "put it back before kube-apiserver restarts") {
		t.Errorf("a running master that has lost it gets the warnings %v", p.Warnings)
	}
}

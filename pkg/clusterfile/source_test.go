package clusterfile

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestAddHostsChangesOnlyTheList(t *testing.T) {
	const m = "  masters: [m]\n"
	for _, c := range []struct{ before, add, after string }{
		{m + "  nodes: # ours\n  - a # first\n\n  # end\n", "b,c:23", m + "  nodes: # ours\n  - a # first\n  - b\n  - c:23\n\n  # end\n"},
		{m + "  nodes:\n    - address: a\n      name: x", "b", m + "  nodes:\n    - address: a\n      name: x\n    - b"},
		{m + "  nodes: [a] # x\n", "a,ops@b", m + "  nodes: [a, {address: b, ssh: {user: ops}}] # x\n"},
		{m + "  nodes: [\n    a # x\n  ]\n", "b", m + "  nodes: [\n    a, # x\n    b\n  ]\n"},
		{m + "  nodes: a, b # x\n", "c", m + "  nodes: a, b, c # x\n"},
		{m + "  nodes: a # x\n", "ops@b", m + "  nodes: # x\n    - a\n    - address: b\n      ssh:\n        user: ops\n"},
		{m + "  nodes: [] # x\n", "a", m + "  nodes: # x\n    - a\n"},
		{m + "  nodes:\n  api: {}\n", "a", m + "  nodes:\n    - a\n  api: {}\n"},
		{m + "\n  api: {}\n---\n# end\n", "192.0.2.1-192.0.2.3", m + "  nodes:\n    - 192.0.2.1-192.0.2.3\n\n  api: {}\n---\n# end\n"},
		{m + "  ssh: {port: 23}\n", "a:22,b:23", m + "  nodes:\n    - a:22\n    - b\n  ssh: {port: 23}\n"},
	} {
		hosts, _ := ParseHosts(c.add)
		for _, src := range []string{c.before, c.after} {
			if got, err := AddHosts([]byte(head+src), nil, hosts); err != nil || string(got) != head+c.after {
				t.Errorf("adding %s to:\n%s\ngot %v:\n%s", c.add, src, err, got)
			}
		}
	}
}

func TestRemoveHostsChangesOnlyTheList(t *testing.T) {
	for _, c := range []struct{ before, remove, after string }{
		{"\n    # rack 1\n    - a # old\n    - b\n", "a", "\n    # rack 1\n    - b\n"},
		{"\n  - address: a\n    labels: {x: y}\n\n  - b", "a b", "\n"},
		{"\n    - 192.0.2.1-192.0.2.5 # x\n", "192.0.2.4", "\n    - 192.0.2.1-192.0.2.3 # x\n    - 192.0.2.5\n"},
		{"\n    - {address: 'ops@192.0.2.0/31:23', labels: {x: y}}\n", "192.0.2.0:23", "\n    - {address: \"ops@192.0.2.1:23\", labels: {x: y}}\n"},
		{"\n    - address: 192.0.2.1-192.0.2.3\n", "192.0.2.2", "\n    - address: 192.0.2.1, 192.0.2.3\n"},
		{" [a, b, c, d] # x\n", "a c d", " [b] # x\n"},
		{" [\n    a, # x\n    b, # y\n    c\n  ]\n", "a c", " [\n    b # y\n  ]\n"},
		{" a,\n    b, c\n", "b", " a, c\n"},
		{" a\n", "a", " []\n"},
		{" ['a:23', 'a:24']\n", "a:23 a", " ['a:24']\n"},
	} {
		for _, src := range []string{c.before, c.after} {
			got, err := RemoveHosts([]byte(minimal+"  nodes:"+src), strings.Fields(c.remove))
			if err != nil || string(got) != minimal+"  nodes:"+c.after {
				t.Errorf("removing %s from:\n%s\ngot %v:\n%s", c.remove, src, err, got)
			}
		}
	}
}

func TestEditsKeepTheEncodingAndLineEndings(t *testing.T) {
	for _, encode := range []func(string) string{
		func(s string) string { return "\ufeff" + strings.ReplaceAll(s, "\n", "\r\n") },
		func(s string) string { return inUTF16("\ufeff# 集群😀\n"+s, binary.LittleEndian) },
		func(s string) string { return inUTF16(s, binary.BigEndian) },
		func(s string) string { return "# caf\xe9\n" + s },
	} {
		added, err := AddHosts([]byte(encode(clean)), nil, []Host{{Address: "a"}})
		if err != nil || string(added) != encode(clean+"    - a\n") {
			t.Fatalf("got %q, %v", added, err)
		}
		if removed, err := RemoveHosts(added, []string{"a"}); err != nil || string(removed) != encode(clean) {
			t.Errorf("got %q, %v", removed, err)
		}
	}
}

func TestEditsThatWouldBreakTheFileAreRefused(t *testing.T) {
	src := []byte(minimal + "  nodes:\n    - {address: a, labels: &gpu {x: y}}\n    - {address: b, labels: *gpu}\n")
	failure := func(_ []byte, err error) string { return fmt.Sprint(err) }
	wantAll(t, failure(RemoveHosts(src, []string{"a"})), "by hand")
	wantAll(t, failure(RemoveHosts(src, []string{"198.51.100.1"})), "last master")
	wantAll(t, failure(AddHosts(src, []Host{{Address: "a"}}, nil)), "other role")
	wantAll(t, failure(AddHosts(src, nil, []Host{{Address: "10.244.0.1"}})), "pod subnet")
}

func TestAnySeriesOfEditsGivesTheHostsAskedFor(t *testing.T) {
	files := []string{
		clean, asJSON(t, clean), sample(t, "full"), sample(t, "sealer"), sample(t, "sealos"), sealerV1, asJSON(t, sealerV1),
		head + "  masters: 198.51.100.1-198.51.100.5, m # x\n  nodes: ~",
		head + "  nodes: >\n    198.51.100.6\n    198.51.100.7\n  masters: [\n    198.51.100.1, m,\n    {address: 198.51.100.2-198.51.100.4},\n  ]\n",
	}
	logins := []SSH{{}, {}, {Port: 22}, {Port: 23}, {User: "me", KeyFile: "/my key", Password: LiteralSecret("swordfish")}}
	rapid.Check(t, func(rt *rapid.T) {
		src := []byte(rapid.SampledFrom(files).Draw(rt, "file"))
		for step := range 4 {
			c := mustParse(t, string(src))
			masters, nodes := c.Spec.Masters, c.Spec.Nodes
			var err error
			if rapid.Bool().Draw(rt, "add") {
				added := make([][]Host, 2)
				for i := range rapid.IntRange(1, 4).Draw(rt, "count") {
					h := Host{Address: fmt.Sprintf("192.0.2.%d", 10*step+i+1), SSH: rapid.SampledFrom(logins).Draw(rt, "ssh")}
					if rapid.Bool().Draw(rt, "master") {
						added[0], masters = append(added[0], h), append(masters, c.Complete(h))
					} else {
						added[1], nodes = append(added[1], h), append(nodes, c.Complete(h))
					}
				}
				src, err = AddHosts(src, added[0], added[1])
			} else {
				keep := rapid.SampledFrom(masters).Draw(rt, "keep").ID()
				var gone []string
				drop := func(h Host) bool {
					if h.ID() == keep || rapid.Bool().Draw(rt, "stay") {
						return false
					}
					gone = append(gone, h.ID())
					return true
				}
				masters, nodes = slices.DeleteFunc(masters, drop), slices.DeleteFunc(nodes, drop)
				src, err = RemoveHosts(src, gone)
			}
			if err != nil {
				rt.Fatal(err)
			}
			if got := mustParse(t, string(src)).Spec; ids(got.Masters) != ids(masters) || ids(got.Nodes) != ids(nodes) || strings.Contains(string(src), "swordfish") {
				rt.Fatalf("want %s and %s in:\n%s", ids(masters), ids(nodes), src)
			}
		}
	})
}

func TestWriteFileKeepsTheModeAndTheLink(t *testing.T) {
	dir := t.TempDir()
	link, target := filepath.Join(dir, "link"), filepath.Join(dir, "target")
	if err := os.Symlink("target", link); err != nil {
		t.Fatal(err)
	}
	for _, err := range []error{WriteFile(link, []byte("old")), os.Chmod(target, 0o640), WriteFile(link, []byte("new"))} {
		if err != nil {
			t.Fatal(err)
		}
	}
	data, _ := os.ReadFile(target)
	info, _ := os.Stat(target)
	entries, _ := os.ReadDir(dir)
	if string(data) != "new" || info.Mode() != 0o640 || len(entries) != 2 || entries[0].Type() != os.ModeSymlink {
		t.Errorf("got %q, %v, %v", data, info.Mode(), entries)
	}
	if err := WriteFile(dir, nil); err == nil {
		t.Error("a folder was replaced")
	}
}

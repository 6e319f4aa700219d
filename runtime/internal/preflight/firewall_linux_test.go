package preflight

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/installer/installer/runtime/internal/firewall"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/templates"
)

// mocks is a folder with the state of the programs in testdata/mocks, which hide the machine's own.
type mocks struct {
	*testing.T
	dir string
}

func newMocks(t *testing.T, active, rules string) mocks {
	m := mocks{t, t.TempDir()}
	for _, name := range []string{"systemctl", "firewall-cmd", "ufw"} {
		script, err := os.ReadFile(filepath.Join("testdata/mocks", name))
		if err != nil {
			t.Fatal(err)
		}
		m.write(name, string(script))
	}
	t.Setenv("PATH", m.dir+":"+os.Getenv("PATH"))
	t.Setenv("MOCK", m.dir)
	t.Setenv("INSTALLER_FIREWALL_NOTES", filepath.Join(m.dir, "notes"))
	t.Setenv("INSTALLER_UFW_CONF", filepath.Join(m.dir, "ufw.conf"))
	m.write("rules", rules)
	if active != "" {
		m.write(active, "ENABLED=yes\n")
	}
	return m
}

func (m mocks) write(name, text string) {
	if err := os.WriteFile(filepath.Join(m.dir, name), []byte(text), 0o700); err != nil {
		m.Fatal(err)
	}
}

func (m mocks) read(name string) string {
	data, err := os.ReadFile(filepath.Join(m.dir, name))
	if os.IsNotExist(err) {
		return "no file"
	}
	return string(data)
}

func (m mocks) try(args string) (string, error) {
	out, err := exec.Command("sh", append([]string{"-c", templates.Text("scripts/firewall.sh"), "firewall"}, strings.Fields(args)...)...).CombinedOutput()
	return string(out), err
}

func (m mocks) run(args string) string {
	m.Helper()
	out, err := m.try(args)
	if err != nil {
		m.Fatalf("%s: %v: %s", args, err, out)
	}
	return out
}

func (m mocks) same(got, want string) {
	m.Helper()
	if got != want {
		m.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestCloseUndoesExactlyWhatOpenDid(t *testing.T) {
	const items = "interface=eth1 6443/tcp 2380/tcp 8472/udp fd00::/56"
	for _, c := range []struct{ name, active, before, missing, added string }{
		{name: "no firewall"},
		{
			"firewalld", "firewalld",
			"runtime internal port 2379-2380/tcp\npermanent internal port 2380/tcp\nruntime internal port 6443/tcp\nruntime internal port 8472/tcp\n",
			"firewall firewalld\nclosed 8472/udp\nclosed fd00::/56\n",
			"runtime internal port 8472/udp\nruntime trusted source fd00::/56\npermanent internal port 6443/tcp\npermanent internal port 8472/udp\npermanent trusted source fd00::/56\n",
		},
		{
			"ufw", "ufw.conf",
			"ufw allow 22,2379:2380/tcp\nufw allow 6443 comment 'mine'\nufw route allow to fd00::/56\n",
			"firewall ufw\nclosed 8472/udp\nclosed fd00::/56\n",
			"ufw allow 8472/udp\nufw allow from fd00::/56\nufw route allow from fd00::/56\n",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := newMocks(t, c.active, c.before)
			m.same(m.run("missing "+items), c.missing)
			m.same(m.read("notes"), "no file")
			for range 2 {
				m.same(m.run("open "+items), "")
				m.same(m.read("rules"), c.before+c.added)
			}
			for range 2 {
				m.same(m.run("close"), "")
				m.same(m.read("rules"), c.before)
				m.same(m.read("notes"), "no file")
			}
		})
	}
}

func TestThePreflightLooksForWhatTheInstallerOpens(t *testing.T) {
	for _, spec := range []string{
		"", "network: {cni: none}", "registry: {local: {enabled: true}}",
		"etcd: {external: {endpoints: ['https://etcd.example'], caFile: a, certFile: b, keyFile: c}}",
	} {
		cluster := testCluster(t, "", spec)
		files, err := render.New(cluster)
		if err != nil {
			t.Fatal(err)
		}
		for _, master := range []bool{true, false} {
			opened := lists.Map(render.FirewallPolicy(files, master).Wide(), firewall.Rule.String)
			if sought := openings(cluster.Spec, master); !slices.Equal(lists.Union(sought), lists.Union(opened)) {
				t.Errorf("%q: it looks for %v, and the installer opens %v", spec, sought, opened)
			}
		}
	}
}

// The notes in testdata are never edited: hosts hold such files.
func TestWideRulesAreNarrowedAndTheUsersStay(t *testing.T) {
	const narrow = "6443/tcp 10.244.0.0/16 2380/tcp@192.0.2.9 10250/tcp@192.0.2.10/31 10250/tcp@2001:db8::1"
	for _, c := range []struct{ name, active, users, wide string }{
		{
			"firewalld", "firewalld",
			"runtime public port 8472/udp\nruntime public peer 2380/tcp@192.0.2.9\npermanent public peer 2380/tcp@192.0.2.9\n",
			"runtime public port 6443/tcp\nruntime public port 10250/tcp\nruntime trusted source 10.244.0.0/16\n" +
				"permanent public port 6443/tcp\npermanent public port 10250/tcp\npermanent trusted source 10.244.0.0/16\n",
		},
		{
			"ufw", "ufw.conf",
			"ufw allow 8472/udp\nufw allow from 192.0.2.9 to any port 2380 proto tcp comment 'mine'\n",
			"ufw allow 6443/tcp\nufw allow 10250/tcp\nufw allow from 10.244.0.0/16\nufw route allow from 10.244.0.0/16\nufw route allow to 10.244.0.0/16\n",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			m, samples := newMocks(t, c.active, c.users+c.wide), mocks{t, "testdata"}
			m.write("notes", samples.read(c.name+"-notes-1"))
			m.run("open " + narrow + " keep=10250/tcp")
			m.same(m.run("pending "+narrow), "active "+c.name+"\nextra 10250/tcp\n")
			m.run("open " + narrow)
			m.same(m.read("notes"), samples.read(c.name+"-notes-2"))
			m.same(m.run("pending "+narrow+" 2380/tcp@192.0.2.8"), "active "+c.name+"\nlacks 2380/tcp@192.0.2.8\n")
			m.same(m.run("missing 6443/tcp 10.244.0.0/16 10250/tcp 5000/tcp"), "firewall "+c.name+
				"\nclosed 5000/tcp\nlimited 10250/tcp\nadmits 10250/tcp@192.0.2.10/31\nadmits 10250/tcp@2001:db8::1\n"+
				strings.Repeat("custom-rules\n", map[string]int{"firewalld": 1, "ufw": 3}[c.name]))
			m.run("close")
			m.same(m.read("rules"), c.users)
			m.same(m.read("notes"), "no file")
		})
	}
}

func TestTheFirewallScriptRefusesWithoutChangingAnything(t *testing.T) {
	for _, c := range []struct{ name, active, rules, notes, args, want string }{
		{"a newer format", "firewalld", "", "format 3\n", "close", "not in format 1 or 2"},
		{"a bad item", "firewalld", "", "", "open 6443/tcp --reload", "not a port or a subnet"},
		{"a rule that ufw would replace", "ufw.conf", "ufw deny 6443/tcp\n", "", "open 6443/tcp", "deny 6443/tcp"},
		{"a ban that would come first", "ufw.conf", "ufw reject 2380/tcp\n", "", "open 2380/tcp@192.0.2.1", "reject 2380/tcp"},
		{"a new rule that fails, while an old one is to go", "firewalld", "runtime public port 1/tcp\n", "format 1\nfirewalld runtime public port 1/tcp\n", "open 1/tcp@192.0.2.1", "did not take"},
		{"a change that fails", "firewalld", "", "", "open 1/tcp", "cannot open the firewall"},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := newMocks(t, c.active, c.rules)
			t.Setenv("MOCK_REFUSE", strings.TrimPrefix(c.args, "open "))
			if c.notes != "" {
				m.write("notes", c.notes)
			}
			notes := strings.Replace(m.read("notes"), "format 1", "format 2", 1)
			if out, err := m.try(c.args); err == nil || !strings.Contains(out, c.want) {
				t.Errorf("got %v: %s", err, out)
			}
			m.same(m.read("rules"), c.rules)
			m.same(m.read("notes"), notes)
		})
	}
}

func TestCloseKeepsTheNotesOfAStoppedFirewall(t *testing.T) {
	const notes = "format 1\nfirewalld permanent public port 6443/tcp\n"
	m := newMocks(t, "", "")
	m.write("notes", notes)
	m.run("close")
	m.same(m.read("notes"), notes)
	// The rule is not there, as after a run that was killed between the note and the change.
	m.write("firewalld", "")
	m.run("close")
	m.same(m.read("notes"), "no file")
}

package remote

import (
	"bufio"
	"io"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode"
	"unicode/utf8"
)

func FuzzArgumentsArriveUnchangedInEveryShell(f *testing.F) {
	for _, seed := range []string{"", awkward, "a\n\n", "%s\\047\\", "!!`x`~*", "\x81\xff\x01\x7f7", "-n"} {
		f.Add(seed)
	}
	var shells []string
	for _, name := range []string{"sh", "bash", "zsh", "tcsh", "fish"} {
		if path, err := exec.LookPath(name); err == nil {
			shells = append(shells, path)
		}
	}
	f.Fuzz(func(t *testing.T, arg string) {
		arg = strings.ReplaceAll(arg[:min(len(arg), 4096)], "\x00", "")
		line := forAnyShell(quoteAll([]string{"printf", "<%s>", arg, arg}))
		if strings.ContainsFunc(line, func(r rune) bool { return r < ' ' || r > '~' || r == '!' }) || strings.Contains(line, `\\`) || strings.Contains(line, `\'`) {
			t.Fatalf("shells disagree about %q", line)
		}
		for _, shell := range shells {
			cmd := exec.Command(shell, "-c", line)
			cmd.Env = []string{"HOME=" + t.TempDir(), "PATH=" + rootPath}
			if out, err := cmd.Output(); err != nil || string(out) != "<"+arg+"><"+arg+">" {
				t.Errorf("%s: got %q, %v", shell, out, err)
			}
		}
	})
}

func FuzzTheFrameSplitsNoiseFromOutput(f *testing.F) {
	f.Add("motd", "output", uint8(1))
	f.Add("FRAME:star", "FRAME:start\nFRAME:password", uint8(2))
	f.Fuzz(func(t *testing.T, before, after string, prompts uint8) {
		const fr = frame("FRAME")
		if strings.Contains(before, fr.start()) || strings.Contains(before, fr.prompt()) {
			t.Skip()
		}
		r := bufio.NewReader(iotest.HalfReader(strings.NewReader(before + strings.Repeat(fr.prompt(), int(prompts)) + fr.start() + after)))
		_, started := fr.skip(r, func() { prompts-- })
		if rest := string(must(io.ReadAll(r))); !started || prompts != 0 || rest != after {
			t.Errorf("started %t, with %d prompts unseen and %q left", started, prompts, rest)
		}
	})
}

func TestCleanKeepsTheTextAndDropsTheCodes(t *testing.T) {
	for in, want := range map[string]string{
		"é\t中\r\n": "é\t中\n", "\x1b[1;31ma\x1b[0m": "a", "\x1b]0;title\x07a": "a", "\x1b]8;;x\x1b\\a": "a",
		"\x1bPunended\na": "\na", "\u009b2Ja\x1bc\x1b(B\b": "a", "\x9ba": "\uFFFDa", "a\u202eb\x1b": "ab",
	} {
		if got := Clean(in); got != want {
			t.Errorf("Clean(%q) = %q, want %q", in, got, want)
		}
	}
}

func FuzzCleanLeavesNoControlCharacter(f *testing.F) {
	f.Add("\x1b\x1b[0m[31m\xc2\x00\x9b")
	f.Fuzz(func(t *testing.T, s string) {
		got := Clean(s)
		if !utf8.ValidString(got) || Clean(got) != got || strings.ContainsFunc(got, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }) {
			t.Errorf("got %q", got)
		}
	})
}

func FuzzAConfigLineIsSplitWithoutGrowing(f *testing.F) {
	f.Add(`IdentityFile = "a b" c\ d # e`)
	f.Fuzz(func(t *testing.T, line string) {
		if d, _ := parseDirective(line); len(strings.Join(d.args, " ")) > len(line) {
			t.Errorf("got %q", d.args)
		}
	})
}

func TestSSHConfigIsReadAsSSHReadsIt(t *testing.T) {
	w := newWorld(t)
	w.write(".ssh/conf.d/a", "Host web\r\n  HostName %h.example.com\r\n  Port=2222 # a comment\r\nHost nothing\r\n")
	w.write(".ssh/config", `Include conf.d/*
IdentityFile "~/my keys/%r@%h"
Match localnetwork 192.0.2.0/24
  User nobody
Match exec "test %n = db" !user root,ops
  User nobody
Match host *.example.com exec true
  User deploy
  HostKeyAlias Site
  UserKnownHostsFile ~/a %d/b
Host * !db
  Port 2200
  User other
  IdentityFile ~/second
`)
	w.write("etc/ssh_config", "Match final all\n  HashKnownHosts yes\n")
	d := w.dialer(Options{})
	for want, target := range map[string]Target{
		"deploy@web.example.com:2222": {Address: "web"},
		"ops@web.example.com:22":      {Address: "web", User: "ops", Port: 22},
		"root@db:22":                  {Address: "db"},
		"other@[2001:db8::1]:2200":    {Address: "2001:db8::1"},
	} {
		if got := must(d.route(t.Context(), target, 0)); got.String() != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	r := must(d.route(t.Context(), Target{Address: "web"}, 0))
	name, _ := r.knownNames()
	want := []string{w.home + "/my keys/deploy@web.example.com", w.home + "/second", w.home + "/a", w.home + "/b"}
	if !slices.Equal(slices.Concat(r.identityFiles, r.userKnown), want) || name != "site" || !r.hashKnown {
		t.Errorf("got %#v", *r)
	}
}

func TestABadSSHConfigIsNamed(t *testing.T) {
	for config, word := range map[string]string{
		"Include config": "loop", "ProxyJump self": "loop", "\nUser \"a": "config:2", "Port ssh": "65535",
		"ProxyJump a:b": "ProxyJump", "ProxyCommand true %h": "a shell would act on",
	} {
		w := newWorld(t)
		w.write(".ssh/config", config)
		_, err := w.dialer(Options{}).route(t.Context(), Target{Address: "a$(b)"}, 0)
		w.wantErr(err, nil, word)
	}
}

func TestABastionBorrowsTheUserAndKeyButNeverThePassword(t *testing.T) {
	w := newWorld(t)
	w.write(".ssh/config", "Host configured\n  User gate\n  IdentityFile ~/gate\n")
	for _, c := range []struct {
		bastion   Target
		user, key string
	}{
		{Target{Address: "plain"}, "ops", "/keys/ops"},
		{Target{Address: "configured"}, "gate", ""},
		{Target{Address: "plain", User: "own", KeyFile: "/keys/own"}, "own", "/keys/own"},
	} {
		behind := Target{Address: "db", User: "ops", KeyFile: "/keys/ops", Password: func() (string, error) { return "secret", nil }, Bastion: &c.bastion}
		via := must(w.dialer(Options{}).route(t.Context(), behind, 0)).via
		if via.User != c.user || via.KeyFile != c.key || via.Password != nil {
			t.Errorf("%s: got user %q and key %q, password: %t", c.bastion.Address, via.User, via.KeyFile, via.Password != nil)
		}
	}
}

package support

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"io"
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/scrub"
)

func piece(name, text string) string {
	return base64.StdEncoding.EncodeToString([]byte(text)) + " " + name + "\n"
}

// unpacked stores a host's answer in an archive, and reads that again.
func unpacked(t *testing.T, answer string, budget int) (files map[string]string, failure error) {
	var stored bytes.Buffer
	a := New(&stored, "top", new(scrub.Scrubber))
	_, failure = a.AddPieces("m1", strings.NewReader(answer), budget)
	if err := a.Close(); err != nil {
		t.Fatal(err)
	}
	unzipped, err := gzip.NewReader(&stored)
	if err != nil {
		t.Fatal(err)
	}
	files = map[string]string{}
	for r := tar.NewReader(unzipped); ; {
		header, err := r.Next()
		if err == io.EOF {
			return files, failure
		} else if err != nil {
			t.Fatal(err)
		}
		text, _ := io.ReadAll(r) // The next header fails too.
		files[header.Name] = string(text)
	}
}

func TestAHostsAnswerIsBoundedScrubbedAndKeptInItsFolder(t *testing.T) {
	first := piece("a", "one")
	for name, c := range map[string]struct {
		answer, second, text, failure string
	}{
		"empty":            {piece("b", ""), "top/m1/b", "", ""},
		"coloured":         {piece("b", "\x1b[1mpassword\x1b[0m=hunter2"), "top/m1/b", "password=[removed]", ""},
		"with an odd name": {piece(`../../b c:\d`, "x"), "top/m1/b_c__d", "x", ""},
		"cut at its start": {piece("b", strings.Repeat("x", PieceLimit-4)+"\nend"), "top/m1/b", "[the start is left out]\nend", ""},
		"broken off":       {"b25l", "", "", "broke off"},
		"over the budget":  {piece("b", strings.Repeat("x", PieceLimit+2000)), "", "", "b and what follows are left out"},
		"with no end":      {strings.Repeat("x", 3*PieceLimit), "", "", "too long"},
	} {
		got, err := unpacked(t, first+c.answer, PieceLimit+2000)
		want := map[string]string{"top/m1/a": "one", c.second: c.text}
		delete(want, "")
		if !maps.Equal(got, want) || (err == nil) != (c.failure == "") || err != nil && !strings.Contains(err.Error(), c.failure) {
			t.Errorf("%s: got %.200q, %v", name, got, err)
		}
	}
}

func FuzzPieces(f *testing.F) {
	f.Add(piece("../a", "b") + piece("c/", ""))
	f.Fuzz(func(t *testing.T, answer string) {
		files, _ := unpacked(t, answer, 1<<20)
		for name := range files {
			if !strings.HasPrefix(filepath.Clean(name), "top/m1/") {
				t.Errorf("%q left its folder", name)
			}
		}
	})
}

func TestEverySecretOfTheFileIsKnown(t *testing.T) {
	t.Setenv("SUDO", "secret2")
	file, err := clusterfile.Parse(strings.NewReader(`apiVersion: installer/v1
kind: Cluster
metadata: {name: prod}
spec:
  kubernetes: v1.37.2
  ssh: {password: secret1, sudoPassword: {env: SUDO}, passphrase: {prompt: true}, bastion: {address: 192.0.2.1, password: secret3}}
  masters: [{address: 192.0.2.11, ssh: {password: secret4}}]
  proxy: {http: "http://ops:p%405@proxy.example.com"}
  artifacts: {mirrors: {dl.k8s.io: "https://ops:secret6@mirror.example.com"}}
  registry: {external: [{address: registry.example.com, username: ops, password: secret7}]}
  containerd: {config: "[a]\npassword = 'secret8'"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
apiServer: {extraEnvs: [{name: KMS_TOKEN, value: secret9}]}
`), "Clusterfile", "/")
	if err != nil {
		t.Fatal(err)
	}
	var s scrub.Scrubber
	KnowFile(&s, file)
	if got := s.Text("ops prod secret1 secret2 secret3 secret4 p@5 secret6 secret7 secret8 secret9"); got != "ops prod"+strings.Repeat(" "+scrub.Mark, 9) {
		t.Errorf("got %s", got)
	}
}

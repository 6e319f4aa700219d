package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime"
)

const (
	registryLogin = "  containerd: {config: \"[registry.auth]\\npassword = 'hunter2'\\n\"}\n"
	environment   = "---\napiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\napiServer:\n  extraArgs: [{name: token-auth-file, value: /etc/tokens}]\n  extraEnvs:\n  - "
)

// adopting gives a run that has described a cluster with these further settings, and all that it prints.
func adopting(t *testing.T, settings string) (*adoption, *strings.Builder) {
	t.Helper()
	var printed strings.Builder
	spec, documents, found := strings.Cut(settings, "---\n")
	file, err := clusterfile.Parse(strings.NewReader(fileHead+"spec:\n"+requiredSpec+spec), "", "/")
	if err != nil {
		t.Fatal(err)
	}
	if found {
		documents = "---\n" + documents
	}
	d := &adoption{app: &app{path: "Clusterfile", stdout: &printed, stderr: &printed}}
	if d.text, err = clusterfile.Compose("prod", file.Spec, []byte(documents), "/"); err != nil {
		t.Fatal(err)
	}
	d.old, _ = os.ReadFile(d.path) // There may be none.
	d.options()
	t.Cleanup(d.view.Close)
	return d, &printed
}

func TestADryRunOfAdoptPrintsNoSecret(t *testing.T) {
	sandbox(t)
	for _, settings := range []string{
		registryLogin, "  ssh: {password: hunter2}\n", environment + "{name: https_proxy, value: 'http://ops:hunter2@proxy:3128'}\n",
		environment + "{name: AWS_SECRET_ACCESS_KEY, value: hunter2}\n", environment + "{name: KEY, value: \"first\\n\\nhunter2\\n\"}\n  - {name: Z, value: z}\n",
	} {
		for _, output := range []string{formatText, formatJSON} {
			d, printed := adopting(t, settings)
			d.output = output
			err := d.preview(&runtime.Result{Plan: new(runtime.Plan)})
			got := printed.String() + string(d.document.body)
			for _, kept := range []string{"/etc/tokens", "name: Z"} {
				if strings.Contains(got, kept) != strings.Contains(settings, kept) {
					t.Errorf("%s is missing:\n%s", kept, got)
				}
			}
			if err != nil || strings.Contains(got, "hunter2") || !strings.Contains(got, "passwords are left out") || !strings.Contains(got, "kind: Cluster") {
				t.Errorf("got %v and:\n%s", err, got)
			}
		}
	}
}

func TestAFileThatOthersCanReadIsClosedToThemOnlyIfAdoptPutsASecretInIt(t *testing.T) {
	for settings, want := range map[string]os.FileMode{registryLogin: 0o600, environment + "{name: GOGC, value: '50'}\n": 0o644} {
		sandbox(t)
		write(t, "Clusterfile", "old")
		if err := os.Chmod("Clusterfile", 0o644); err != nil {
			t.Fatal(err)
		}
		d, printed := adopting(t, settings)
		if err := d.write(); err != nil {
			t.Fatal(err)
		}
		info, err := os.Stat("Clusterfile")
		if err != nil || info.Mode().Perm() != want || read(t, "Clusterfile") != string(d.text) || strings.Contains(printed.String(), "only its owner") != (want == 0o600) {
			t.Errorf("got %v, %v and %q; want %v", info.Mode(), err, printed, want)
		}
	}
}

func TestAdoptKeepsEachDifferentFileThatItReplacesOnce(t *testing.T) {
	sandbox(t)
	for _, old := range []string{"", "the user's", "", "edited since", "the user's"} {
		if old != "" {
			write(t, "Clusterfile", old)
		}
		if d, _ := adopting(t, ""); d.write() != nil {
			t.Fatal("the file was not written")
		}
	}
	kept, _ := filepath.Glob("Clusterfile.*") // The pattern is well formed.
	if len(kept) != 2 || read(t, "Clusterfile.before-adopt") != "the user's" || read(t, "Clusterfile.before-adopt.2") != "edited since" {
		t.Errorf("got %v", kept)
	}
}

func TestAdoptWritesNoFileForAMasterThatItCannotRead(t *testing.T) {
	sandbox(t)
	expect(t, "adopt", "", exitUsage, "master")
	expect(t, "adopt --master 127.0.0.1:1 -f -", "", exitUsage, "standard input")
	write(t, "Clusterfile", minimal)
	expect(t, "adopt --master 127.0.0.1:1 --yes", "", exitRefused, "127.0.0.1:1")
	if kept, _ := filepath.Glob("Clusterfile.*"); len(kept) > 0 || read(t, "Clusterfile") != minimal {
		t.Errorf("the file has changed, or there is %v", kept)
	}
}

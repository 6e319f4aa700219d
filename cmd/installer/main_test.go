package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime"
)

// Its host is a closed port on this machine, in case a command that should stop early does not.
const minimal = "apiVersion: installer/v1\nkind: Cluster\nmetadata: {name: prod}\nspec:\n  kubernetes: v1.37.2\n" +
	"  ssh: {password: hunter2}\n  masters: ['127.0.0.1:1']\n"

const sealos = `apiVersion: apps.sealos.io/v1beta1
kind: Cluster
metadata: {name: default}
spec:
  image: [labring/kubernetes:v1.34.3]
  ssh: {passwd: hunter2}
  hosts: [{ips: ["192.0.2.11:22"], roles: [master, amd64]}]
`

// sandbox moves the test into an empty folder that is also its home.
func sandbox(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	for _, name := range []string{"HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"} {
		t.Setenv(name, dir)
	}
	t.Setenv("SSH_AUTH_SOCK", "")
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// expect runs a command line. Its text is looked for on standard output after success, and else on standard error.
func expect(t *testing.T, line, stdin string, code int, text string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	got, said := run(strings.Fields(line), strings.NewReader(stdin), &stdout, &stderr), &stdout
	if code != 0 {
		said = &stderr
	}
	all := stdout.String() + stderr.String()
	if got != code || !strings.Contains(said.String(), text) || code != 0 && stdout.Len() > 0 || strings.Contains(all, "hunter2") {
		t.Errorf("%s: exit %d, want %d with %q and no password:\n%s", line, got, code, text, all)
	}
	return stdout.String()
}

func TestInitWritesAFileThatValidatesAndRendersAndNeverReplacesOne(t *testing.T) {
	sandbox(t)
	expect(t, "validate", "", exitUsage, "installer init")
	expect(t, "init --masters 192.0.2.11 --dry-run", "", 0, "kind: Cluster")
	expect(t, "init --masters 192.0.2.11-192.0.2.13 --nodes 192.0.2.21 --user ops", "", 0, "Wrote Clusterfile")
	expect(t, "init --masters 192.0.2.99", "", exitRefused, "Clusterfile exists")
	expect(t, "validate", "", 0, "3 masters, 1 node.")
	expect(t, "render --out out", "", 0, "into out")
	if got := read(t, "out/192.0.2.21/etc/installer/kubeadm.yaml"); !strings.Contains(got, "JoinConfiguration") {
		t.Errorf("the worker got:\n%s", got)
	}
}

func TestWrongUsageExitsTwoAndLeavesTheFileAlone(t *testing.T) {
	sandbox(t)
	write(t, "Clusterfile", minimal)
	for line, want := range map[string]string{
		"aply":                     "apply",
		"validate --nope":          "installer validate --help",
		"validate extra":           "extra",
		"validate -o yaml":         "text or json",
		"validate --concurrency 0": "1 or more",
		"validate -f -":            "standard input",
		"validate -f .":            "directory",
		"init -f - --masters 192.0.2.1 --nodes 192.0.2.1-192.0.2.2": "in both",
		"render":               "out",
		"init -f - --masters=": "--masters",
		"init -f - --masters 192.0.2.1 --kubernetes 1.20.0": "1.33",
		"join": "masters",
		"join --masters 127.0.0.2:1 --nodes 127.0.0.2:1": "in both",
		"join -f - --nodes 127.0.0.2:1":                  "standard input",
		"join --nodes 127.0.0.2:1 --passwd hunter2":      "--password-env",
		"join --nodes 127.0.0.2:1 --password=hunter2":    "--password-env",
		"add --nodes 127.0.0.2:1 -p hunter2":             "--password-env",
		"join --nodes 127.0.0.2:1 --pk-passwd hunter2":   "SSH agent",
		"join --nodes 127.0.0.2:1 --cluster other":       "describes prod",
		"delete --nodes 127.0.0.2:1 --passwd hunter2":    "--password-env",
		"delete --nodes 127.0.0.2:1 --prune=false":       "always wipes",
		"delete --all":              "installer reset",
		"delete":                    "--masters or --nodes",
		"reset --nodes 127.0.0.2:1": "nodes",
	} {
		expect(t, line, "kind: Cluster\n", exitUsage, want)
	}
	if got := read(t, "Clusterfile"); got != minimal {
		t.Errorf("the file became:\n%s", got)
	}
}

func TestResultsForScriptsAreJSON(t *testing.T) {
	for line, want := range map[string]string{"validate -f - -o json": `"port": 1`, "version -o json": "newestKubernetes", "schema": "$schema"} {
		if out := expect(t, line, minimal, 0, want); !json.Valid([]byte(out)) {
			t.Errorf("%s printed:\n%s", line, out)
		}
	}
}

func TestOtherToolsFilesAndFlagsAreRead(t *testing.T) {
	native := expect(t, "convert --Clusterfile -", sealos, 0, "installer/v1")
	expect(t, "validate -f -", native, 0, "v1.34.3, 1 master")
	expect(t, "init -f - -m 192.0.2.11 --pk /keys/id", "", 0, "keyFile: /keys/id")
}

func TestErrorsKeepTheirExitCodesWhenWrapped(t *testing.T) {
	for err, want := range map[error]int{io.EOF: 1, runtime.ErrNoSuchHost: 2, runtime.ErrRefused: 3, exit{code: exitDrift}: 4} {
		if got := exitCode(errors.Join(io.ErrClosedPipe, err)); got != want {
			t.Errorf("%v: got %d, want %d", err, got, want)
		}
	}
}

func TestAHostsEscapeCodesDoNotReachTheTerminal(t *testing.T) {
	var out strings.Builder
	p := &prefixed{mu: new(sync.Mutex), out: &out, host: "m1"}
	for _, piece := range []string{"\x1b[3", "1mred\x1b[0m\n\x1b]0;title\x07", "two\nlast"} {
		fmt.Fprint(p, piece)
	}
	p.flush()
	if out.String() != "m1: red\nm1: two\nm1: last\n" {
		t.Errorf("got %q", out.String())
	}
}

func TestAFailedStepPassesForNoRefusalOrUsageError(t *testing.T) {
	for _, cause := range []error{runtime.ErrRefused, runtime.ErrBadKey, clusterfile.Faults{{Message: "bad"}}, usage("bad")} {
		if got := exitCode(errors.Join(cause, runtime.ErrFailed)); got != exitFailed {
			t.Errorf("a step that failed with %#v gives exit %d", cause, got)
		}
	}
}

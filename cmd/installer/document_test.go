package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/installer/installer/pkg/remote"
	"github.com/installer/installer/runtime"
)

type printed struct {
	Error *errorDocument
	Hosts []execResult
	Plan  *runtime.Plan
}

// only fails unless the text is exactly one JSON document.
func only(t *testing.T, text string) (doc printed) {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(text))
	if err := decoder.Decode(&doc); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		t.Fatalf("more follows the document:\n%s", text)
	}
	return doc
}

// failing runs a command line that must fail, and gives its document.
func failing(t *testing.T, line string) printed {
	t.Helper()
	var stdout, stderr strings.Builder
	code := run(strings.Fields(line), strings.NewReader(""), &stdout, &stderr)
	doc := only(t, stdout.String())
	if doc.Error == nil || doc.Error.ExitCode != code || code == 0 || len(doc.Error.Problems) == 0 || strings.Contains(stdout.String(), "hunter2") {
		t.Fatalf("%s: exit %d with:\n%s", line, code, &stdout)
	}
	for _, p := range doc.Error.Problems {
		if p.Kind == "" || p.Message == "" || p.Remedy == "" {
			t.Errorf("%s: incomplete: %+v", line, p)
		}
	}
	return doc
}

func TestEveryCommandWithJSONPrintsItForABadFlagWhereverThatStands(t *testing.T) {
	sandbox(t)
	for _, command := range tree(newRoot()) {
		if command.Flags().Lookup("output") == nil {
			continue
		}
		for _, flags := range []string{"--nope -o json", "-ojson --nope", "--concurrency x --output=json", "--nope --output json", "--nope -vo=json"} {
			line := strings.TrimPrefix(command.CommandPath(), "installer") + " " + flags
			if e := failing(t, line).Error; e.Kind != "usage" {
				t.Errorf("%s: %+v", line, e)
			}
		}
	}
	expect(t, "exec --nope -- kubectl get pods -o json", "", exitUsage, "--nope")
	expect(t, "exec kubectl get pods -o json", "", exitUsage, "does not exist")
	expect(t, "validate -o prometheus", "", exitUsage, "text or json")
}

func TestAnInvalidFileGivesEachFaultWithItsPlace(t *testing.T) {
	sandbox(t)
	write(t, "Clusterfile", minimal+"  nodez: []\n  network: {podSubnet: nonsense}\n")
	for _, line := range []string{"validate", "apply", "status", "check", "backup", "images", "defrag", "certs check", "reset"} {
		e := failing(t, line+" -o json").Error
		if len(e.Problems) != 2 || e.Kind != "file" || e.Problems[1].Line != 9 || e.Problems[1].Field != "spec.network.podSubnet" {
			t.Errorf("%s: %+v", line, e)
		}
	}
}

func TestASilentHostIsNamedInTheDocument(t *testing.T) {
	sandbox(t)
	write(t, "Clusterfile", minimal)
	for line, kind := range map[string]string{"apply --wait 0s -o json": "refused", "check -o json": "failed", "exec -o json true": "failed"} {
		e := failing(t, line).Error
		if p := e.Problems[0]; e.Kind != kind || p.Kind != "access" || p.Host != "127.0.0.1:1" {
			t.Errorf("%s: %+v", line, e)
		}
	}
	if hosts := failing(t, "exec -o json true").Hosts; len(hosts) != 1 || hosts[0].ExitCode != nil {
		t.Errorf("a command that never ran: %+v", hosts)
	}
}

func TestAResultAndItsErrorAreOneDocument(t *testing.T) {
	for kind, err := range map[string]error{"interrupted": errInterrupted, "drift": exit{code: exitDrift}, "failed": io.ErrClosedPipe} {
		var out strings.Builder
		a := &app{output: formatJSON}
		if err := errors.Join(result(a, runtime.Result{Plan: &runtime.Plan{Changes: true}}, nil), a.document.print(&out, a.output, err)); err != nil {
			t.Fatal(err)
		}
		if doc := only(t, out.String()); !doc.Plan.Changes || doc.Error.Kind != kind || doc.Error.Message == "" {
			t.Errorf("got:\n%s", &out)
		}
	}
}

func TestExecKeepsEachHostsTextWholeAndHarmless(t *testing.T) {
	const text = "\x1b[31m\u009b2J\u202e\"\n"
	kept, a := &captures{streams: map[string][2]*capture{}}, &app{ctx: context.Background(), output: formatJSON}
	stdout, _ := kept.of("a")
	_, stderr := kept.of("b")
	_, _ = io.WriteString(stdout, text)
	_, _ = stderr.Write([]byte(strings.Repeat("x", captureLimit+1)))
	var out strings.Builder
	failure := kept.report(a, []runtime.Outcome{{Host: "a"}, {Host: "b", Err: &remote.ExitError{Code: 7}}}, nil)
	if err := a.document.print(&out, a.output, failure); err != nil {
		t.Fatal(err)
	}
	doc := only(t, out.String())
	good, bad := doc.Hosts[0], doc.Hosts[1]
	if good.Stdout != text || *good.ExitCode != 0 || good.Truncated || *bad.ExitCode != 7 || !bad.Truncated || len(bad.Stderr) != captureLimit {
		t.Errorf("got %+v and %.100v", good, bad)
	}
	if p := doc.Error.Problems; len(p) != 1 || p[0].Host != "b" || out.String() != remote.Clean(out.String()) {
		t.Errorf("got %+v in %.300q", p, out.String())
	}
}

func TestAHostWhoseCommandWasNotSeenToEndKeepsItsOutput(t *testing.T) {
	kept, a := &captures{streams: map[string][2]*capture{}}, &app{ctx: context.Background(), output: formatJSON}
	stdout, _ := kept.of("192.0.2.21")
	_, _ = io.WriteString(stdout, "halfway")
	err := kept.report(a, nil, errInterrupted)
	if body := string(a.document.body); err == nil || !strings.Contains(body, `"exitCode": null`) || !strings.Contains(body, "halfway") {
		t.Errorf("got %v and %s", err, body)
	}
}

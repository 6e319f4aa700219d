package logs

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/installer/installer/templates"
)

// folder runs the real script on pods' logs of its own, with no journal.
type folder struct {
	*testing.T
	dir string
}

func (f folder) Stream(ctx context.Context, script string, stdin io.Reader, stdout io.Writer, args ...string) error {
	text := strings.NewReplacer(". ./lib.sh\n", "set -eu\njournalctl() { :; }\nsystemctl() { :; }\n",
		"/var/log/pods", f.dir, "/var/lib/kubelet", f.dir).Replace(templates.Text("scripts/" + script + ".sh"))
	command := exec.Command("sh", append([]string{"-c", text, script}, args...)...)
	command.Stdout, command.Stderr = stdout, f.Output()
	input, err := command.StdinPipe()
	if err != nil {
		return err
	}
	// As with sshd, the end of the session only closes the input.
	defer context.AfterFunc(ctx, func() { input.Close() })()
	return command.Run()
}

func (f folder) add(name string, age time.Duration, texts ...string) string {
	f.Helper()
	path := filepath.Join(f.dir, "kube-system_etcd-m1_abc/etcd", name)
	err := os.MkdirAll(filepath.Dir(path), 0o700)
	file, opened := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	for _, text := range texts {
		fmt.Fprintf(file, "%s stderr F %s\n", time.Now().Add(-age).Format(time.RFC3339Nano), text)
	}
	if err := errors.Join(err, opened, file.Close()); err != nil {
		f.Fatal(err)
	}
	return path
}

func message(line string) string { return strings.TrimSpace(line[strings.LastIndex(line, " ")+1:]) }

func TestRotatedLogsAndEarlierStartsComeInOrder(t *testing.T) {
	f := folder{t, t.TempDir()}
	f.add("10.log", 0, "f")
	f.add("9.log", 0, "d", "e")
	f.add("9.log.20260102-000000", time.Minute, "c")
	if err := exec.Command("gzip", f.add("9.log.20260101-000000", time.Hour, "a", "b")).Run(); err != nil {
		t.Fatal(err)
	}
	for request, want := range map[Request]string{
		{Name: "etcd"}: "abcdef", {Name: "etcd", Lines: 2}: "ef", {Name: "etcd-m1", Since: 10 * time.Minute}: "cdef", {Name: "etc"}: "none",
	} {
		var out strings.Builder
		var got string
		err := Read(t.Context(), f, request, &out, nil)
		for line := range strings.Lines(out.String()) {
			got += message(line)
		}
		if errors.Is(err, ErrNone) {
			got, err = "none", nil
		}
		if err != nil || got != want {
			t.Errorf("%+v: got %q, %v", request, got, err)
		}
	}
}

func TestFollowingOutlastsARotationAndARestartAndEndsWithTheSession(t *testing.T) {
	f := folder{t, t.TempDir()}
	f.add("0.log", 0, "a", "b")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	out, in := io.Pipe()
	go func() {
		in.CloseWithError(Read(ctx, f, Request{Name: "etcd", Lines: 1, Follow: true}, in, func(error) {}))
	}()
	lines := bufio.NewScanner(out)
	next := func(want ...string) {
		t.Helper()
		for _, text := range want {
			if !lines.Scan() || message(lines.Text()) != text {
				t.Fatalf("got %q, %v; want %s", lines.Text(), lines.Err(), text)
			}
		}
	}
	next("b")
	path := f.add("0.log", 0, "c")
	if err := os.Rename(path, path+".20260101-000000"); err != nil {
		t.Fatal(err)
	}
	next("c")
	f.add("0.log", 0, "d")
	next("d")
	f.add("1.log", 0, "e")
	next("e")
	if cancel(); lines.Scan() {
		t.Errorf("got %q again", lines.Text())
	}
}

func TestAPodDoesNotPassForKubelet(t *testing.T) {
	f := folder{t, t.TempDir()}
	pod := filepath.Dir(filepath.Dir(f.add("0.log", 0, "approved")))
	if err := os.Rename(pod, filepath.Join(f.dir, "kube-system_kubelet-csr-approver-1_abc")); err != nil {
		t.Fatal(err)
	}
	for name, shows := range map[string]bool{"": false, "kubelet": false, "kubelet-csr-approver": true} {
		var out strings.Builder
		if err := Read(t.Context(), f, Request{Name: name}, &out, nil); err != nil || strings.Contains(out.String(), "approved") != shows {
			t.Errorf("%q gives %q, %v", name, out.String(), err)
		}
	}
}

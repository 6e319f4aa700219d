package process

import (
	"fmt"
	"os"
	"testing"
)

func TestADaemonRunsUntilItIsKilled(t *testing.T) {
	d := Daemon(t.TempDir() + "/d")
	if err := d.Start("sleep", "60"); err != nil || !d.Running() {
		t.Fatalf("not running: %v", err)
	}
	if err := d.Kill(t.Context()); err != nil || d.Running() {
		t.Fatalf("still running: %v", err)
	}
}

func TestAReusedProcessIDIsNotTakenForTheDaemon(t *testing.T) {
	d := Daemon(t.TempDir() + "/d")
	if err := os.WriteFile(string(d)+".pid", fmt.Appendf(nil, "%d 1 %s", os.Getpid(), BootID()), 0o644); err != nil {
		t.Fatal(err)
	}
	if d.Running() {
		t.Error("another process passes for the daemon")
	}
}

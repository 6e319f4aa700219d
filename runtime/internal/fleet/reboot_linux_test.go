package fleet

import (
	"encoding/base64"
	"os"
	"strings"
	"testing"
)

// follow gives a command's streams and its end.
func (s sandbox) follow(h *Host, id string) string {
	s.Helper()
	out, err := h.Read(s.Context(), "command", "follow", "/tmp", id)
	s.ok(err)
	told := map[string]string{}
	for line := range strings.Lines(string(out)) {
		kind, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		if kind != "exit" {
			data, err := base64.StdEncoding.DecodeString(value)
			s.ok(err)
			value = string(data)
		}
		told[kind] += value
	}
	return told["out"] + " | " + told["err"] + " | " + told["exit"]
}

func TestACommandOutlivesItsRunAndSucceedsOnlyOnce(t *testing.T) {
	inSandbox(t, func(s sandbox) {
		s.neverLapse()
		killed, sshd := s.newRun()
		s.lock(killed, "killed")
		const line = `echo "$0" | tee -a /tmp/runs; sleep 1d & until [ -e /tmp/code ]; do sleep 0.02; done; echo late >&2; exit "$(cat /tmp/code)"`
		start := func(h *Host, id string) error {
			return h.Change(s.Context(), "command", nil, "start", "/tmp", id, "sh", "-c", line, "a '$b")
		}
		s.ok(start(killed, "1"))
		await(func() bool { return exists("/tmp/runs") })
		sshd.setOffline(true)
		sshd.disconnect()

		next, _ := s.newRun()
		s.lock(next, "next")
		if err := start(next, "2"); err == nil || !strings.Contains(err.Error(), "still runs") {
			s.Errorf("a second command gave %v", err)
		}
		boot := strings.TrimSpace(s.sh("cat /proc/sys/kernel/random/boot_id"))
		if err := next.Change(s.Context(), "reboot", nil, "now", boot, "n1", "/tmp"); err == nil || !strings.Contains(err.Error(), "still runs") {
			s.Errorf("a reboot gave %v", err)
		}
		for _, code := range []string{"75", "0"} {
			s.ok(start(next, "1"))
			s.sh("echo " + code + " >/tmp/new; mv /tmp/new /tmp/code")
			s.same(s.follow(next, "1"), "a '$b | late | "+code)
			s.ok(next.Change(s.Context(), "command", nil, "forget", "/tmp", "1"))
			s.ok(os.Remove("/tmp/code"))
		}
		s.ok(start(next, "1"))
		s.same(s.follow(next, "1"), "| | 0")
		s.same(s.sh("wc -l </tmp/runs"), "2")

		s.ok(start(next, "2"))
		await(func() bool { return s.sh("wc -l </tmp/runs") == "3\n" })
		s.sh(`kill -9 -"$(cat /tmp/command/pid)"`)
		s.same(s.follow(next, "2"), "a '$b | | none")

		s.ok(start(next, "1"))
		s.same(s.follow(next, "1"), "| | 0")
		s.same(s.sh("wc -l </tmp/runs"), "3")
	})
}

func TestEachDistributionIsAskedInItsOwnWay(t *testing.T) {
	inSandbox(t, func(s sandbox) {
		h, _ := s.newRun()
		want := func(verdict string) {
			s.Helper()
			out, err := h.Read(s.Context(), "reboot", "look", "ask")
			if err != nil || !strings.Contains(string(out), "\nneeded "+verdict) {
				s.Errorf("want %s, got %v:\n%s", verdict, err, out)
			}
		}
		for script, verdict := range map[string]string{
			"echo Reboot should not be necessary.":                            "no",
			"echo Reboot is required to fully utilize these updates.; exit 1": "yes",
			"echo No such command: needs-restarting >&2; exit 1":              "unknown",
		} {
			s.program("dnf", script)
			want(verdict)
		}
		s.sh("touch /etc/debian_version")
		s.program("dpkg", "true")
		want("no")
		s.sh("mkdir /boot; touch /boot/vmlinuz-9.9")
		want("yes /boot/vmlinuz-9.9")
		s.sh("touch /run/reboot-required")
		want("yes /run/reboot-required")
	})
}

func TestAHostRebootsOnlyFromTheBootThatWasMeant(t *testing.T) {
	inSandbox(t, func(s sandbox) {
		s.neverLapse()
		h, _ := s.newRun()
		s.lock(h, "reboot")
		boot := strings.TrimSpace(s.sh("cat /proc/sys/kernel/random/boot_id"))
		stopping := func() bool {
			out, err := h.Read(s.Context(), "reboot", "look")
			s.ok(err)
			return strings.Contains(string(out), "state stopping")
		}
		s.program("systemctl", `[ "$1" != reboot ] || { echo inhibited >&2; exit 1; }`)
		s.ok(h.Change(s.Context(), "reboot", nil, "now", "an earlier one", "n1", "/tmp"))
		if err := h.Change(s.Context(), "reboot", nil, "now", boot, "n1", "/tmp"); err == nil || !strings.Contains(err.Error(), "inhibited") || stopping() {
			s.Errorf("a refused reboot gave %v", err)
		}
		s.program("systemctl", "true")
		s.ok(h.Change(s.Context(), "reboot", nil, "now", boot, "n1", "/tmp"))
		if !stopping() {
			s.Error("a reboot that systemd holds back does not show")
		}
	})
}

func TestTheLockOutlastsARebootAndARivalThatGotThereFirst(t *testing.T) {
	inSandbox(t, func(s sandbox) {
		s.neverLapse()
		h, sshd := s.newRun()
		lost := s.lock(h, "reboot")
		back := h.ExpectReboot()
		sshd.disconnect()
		s.sh("flock /run/installer/lock rm -r /run/installer")

		rival, _ := s.newRun()
		s.lock(rival, "rival")
		s.program("flock", `echo >>/tmp/tries; exec /usr/bin/flock "$@"`)
		back()
		// One attempt ends at the rival's next heartbeat, after three tries at most.
		await(func() bool { data, _ := os.ReadFile("/tmp/tries"); return len(data) > 4 || len(lost) > 0 })
		s.ok(rival.fleet.Close())
		await(func() bool { return len(lost) > 0 || h.Relocked(s.Context()) == nil })
		s.wantChanges(h, true)
	})
}

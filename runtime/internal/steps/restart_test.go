package steps

import (
	"os/exec"
	"reflect"
	"regexp"
	"testing"
	"time"

	"github.com/installer/installer/templates"
)

const looked = `kubelet ActiveState active
kubelet NRestarts 2
kubelet Restarted 1700000000
certificate YWJj
pod etcd
container a running known
pod kube-apiserver
container b running stale
container c ended new
container d ended stale
pod kube-scheduler
bind-address 0.0.0.0
secure-port 9000
`

func TestAnOldContainerDoesNotPassForTheNewOne(t *testing.T) {
	want := condition{true, 2, time.Unix(1700000000, 0), []byte("abc"), []staticPod{
		{name: "etcd", runs: true}, {name: "kube-apiserver", stale: true, ended: []string{"c"}}, {name: "kube-scheduler", address: "0.0.0.0", port: "9000"},
	}}
	if got := parseCondition(looked); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if etcd, scheduler := want.pods[0].listener(), want.pods[2].listener(); etcd != "" || scheduler != "127.0.0.1:9000" {
		t.Errorf("etcd listens at %q, and the scheduler at %q", etcd, scheduler)
	}
}

func FuzzParseCondition(f *testing.F) {
	f.Add(looked)
	f.Add("container a running new\n\nkubelet")
	f.Fuzz(func(t *testing.T, out string) {
		if c := parseCondition(out + "\nkubelet ActiveState failed\n"); c.kubeletActive {
			t.Errorf("kubelet passes for active after %q", out)
		}
	})
}

func TestTheOldKubeletsLastReportIsDatedBeforeTheRestart(t *testing.T) {
	function := regexp.MustCompile(`(?ms)^restart_kubelet\(\) \{.*?^\}`).FindString(templates.Text("scripts/update.sh"))
	const stand = `set -eu; folder=$1; systemctl() { date +%s >"$folder/$1"; }` + "\n"
	const check = "\n" + `restart_kubelet; cd "$folder"; grep . stop restarted start
		[ "$(cat stop)" -lt "$(cat restarted)" ] && [ "$(cat restarted)" -le "$(cat start)" ]`
	if out, err := exec.CommandContext(t.Context(), "sh", "-c", stand+function+check, "sh", t.TempDir()).CombinedOutput(); err != nil {
		t.Errorf("%v:\n%s", err, out)
	}
}

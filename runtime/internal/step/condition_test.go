package step

import (
	"os/exec"
	"reflect"
	"regexp"
	"strings"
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

// A condition that is printed as update.sh prints it is read back, whatever line is cut short or unknown among it.
func FuzzParseCondition(f *testing.F) {
	f.Add("active", "running", "known", "")
	f.Add("activating", "running", "stale", "container")
	f.Add("failed", "ended", "new", "kubelet")
	f.Add("inactive", "ended", "stale", "warning: container a running new")
	f.Fuzz(func(t *testing.T, kubelet, state, age, noise string) {
		meaningful := regexp.MustCompile(`^(pod|certificate|bind-address|secure-port|(kubelet|container) .*)( |$)`)
		noise = strings.Join(strings.Fields(noise), " ")
		if meaningful.MatchString(noise) || !regexp.MustCompile(`^\w+ \w+ \w+$`).MatchString(kubelet+" "+state+" "+age) {
			t.Skip()
		}
		pod := staticPod{name: "kube-apiserver", runs: state == "running" && age != "stale", stale: state == "running" && age == "stale"}
		if state != "running" && age == "new" {
			pod.ended = []string{"b"}
		}
		want := condition{kubeletActive: kubelet == "active", pods: []staticPod{{name: "etcd"}, pod}}
		out := strings.Join([]string{
			"container a running new", "kubelet ActiveState " + kubelet, "pod etcd", "pod kube-apiserver", "container b " + state + " " + age, "",
		}, "\n"+noise+"\n")
		if got := parseCondition(out); !reflect.DeepEqual(got, want) {
			t.Errorf("%q gives %+v, want %+v", out, got, want)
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

package health

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
)

func targets() []target {
	return []target{{netip.MustParseAddr("10.96.0.10"), "DNS"}, {netip.MustParseAddr("10.244.1.2"), "a pod"}}
}

func TestAPathWorksOnlyIfEveryTargetAnswered(t *testing.T) {
	const both = "answered 10.96.0.10\nanswered 10.244.1.2\n"
	for out, want := range map[string]string{
		both: "",
		"":   "its pods get no answer from DNS, or from a pod",
		"answered 10.96.0.10\nsilent 10.244.1.2\n":    "its pods get no answer from a pod",
		"answered 10.96.0.100\nanswered 10.244.1.2\n": "its pods get no answer from DNS",
		"setting net.ipv4.ip_forward is 0\n" + both:   "the kernel's net.ipv4.ip_forward is 0, which cuts its pods off",
		"broken containerd\n" + both:                  "it can start no pod, since containerd does not answer",
		"network /etc/cni/net.d/05-x.conf\n" + both:   "its new pods get another pod network, from /etc/cni/net.d/05-x.conf",
	} {
		if err := judgePath(out, targets()); (err == nil) != (want == "") || err != nil && err.Error() != want {
			t.Errorf("%q: got %v, want %q", out, err, want)
		}
	}
}

func FuzzJudgePath(f *testing.F) {
	f.Add("answered 10.96.0.10\nsetting x\n")
	f.Fuzz(func(t *testing.T, out string) {
		if judgePath(out, targets()) == nil && !strings.Contains(out, "answered 10.244.1.2") {
			t.Errorf("%q passes", out)
		}
	})
}

func TestOnlyExitsSinceTheWaitBeganCount(t *testing.T) {
	report := func(kubelet, etcd int) string {
		return fmt.Sprintf("kubelet %d\nkube-system_etcd-m1_a/etcd %d\nkube-system_etcd-m1_a/etcd 0\nkube-system_kube-proxy-x_b/kube-proxy 9\n", kubelet, etcd)
	}
	exits := NewExits(nil)
	for _, c := range []struct {
		out  string
		want render.Program
	}{{report(50, 7), ""}, {report(51, 9), ""}, {report(51, 10), render.Etcd}, {report(0, 7), ""}, {report(10, 7), render.KubeletProgram}} {
		exits.note(c.out)
		var got render.Program
		for _, program := range []render.Program{render.ProxyProgram, render.Etcd, render.KubeletProgram} {
			if exits.loops(program) {
				got += program
			}
		}
		if got != c.want {
			t.Errorf("after %q: got %q, want %q", c.out, got, c.want)
		}
	}
}

func TestAProblemThatManyHostsShareTakesOneLine(t *testing.T) {
	problems := []Problem{{Text: "no leader"}}
	for i := range 500 {
		name := fmt.Sprint("n", i)
		problems = append(problems, Problem{Node: plan.Node{ID: name, Node: render.Node{Name: name}}, Text: "no DNS"})
	}
	if got, want := strings.Join(describe(problems), "\n"), "no leader\nn0, n1, n2, n3, n4 and 495 more: no DNS"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

package op_test

import (
	"strings"
	"testing"

	"github.com/installer/installer/runtime/internal/render"
)

func TestAPasswordInContainerdsConfigIsNoDriftAndReachesNewHosts(t *testing.T) {
	withLogin := func(c command, listed, password string) command {
		return edited(c, listed, "spec:\n", "spec:\n  containerd:\n    config: |\n"+
			"      [plugins.'io.containerd.cri.v1.images'.registry.configs.'registry.example.com'.auth]\n"+
			"      username = 'site'\n      password = '"+password+"'\n")
	}
	w := built(t, "m1")
	w.do(t, withLogin(apply("m1"), "m1", "hunter2"))
	w.wantSettled(t, withLogin(apply("m1"), "m1", "hunter2"))
	w.do(t, withLogin(join("m1 w1", "w1"), "m1 w1", "hunter2"))
	w.wantSettled(t, withLogin(apply("m1 w1"), "m1 w1", "hunter2"))
	if strings.Contains(w.host("m1").clusterRecord().Clusterfile, "hunter2") {
		t.Error("the record holds the password")
	}

	changed := withLogin(apply("m1 w1"), "m1 w1", "another")
	if p := must(w.plan(changed)); !p.Disrupts() {
		t.Errorf("a new password restarts nothing:\n%s", show(p))
	}
	w.do(t, changed)
	w.wantSettled(t, changed)
}

func TestAnEarlierReleasesScriptsAreReplacedWithNoRestart(t *testing.T) {
	w := built(t, "m1 w1")
	for _, name := range []string{"m1", "w1"} {
		w.host(name).Stamps[string(render.System)], w.host(name).Files["/etc/installer/prepare.sh"] = "earlier", "earlier"
	}
	if p := must(w.plan(apply("m1 w1"))); !p.Changes() || p.Disrupts() {
		t.Errorf("got:\n%s", show(p))
	}
	w.do(t, apply("m1 w1"))
	w.wantSettled(t, apply("m1 w1"))
}

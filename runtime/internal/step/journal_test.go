package step

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/render"
)

func TestTheAPIServerIsAwayExactlyWhileItsEtcdRestarts(t *testing.T) {
	withEtcd := journal{open: true, kept: []string{render.EtcdManifest, render.APIManifest}}
	etcd := Change{Components: []render.Component{render.EtcdComponent}, EtcdTag: "3.6.5-0"}
	both := Change{Components: []render.Component{render.EtcdComponent, render.ControlPlaneComponent}, EtcdTag: "3.6.5-0"}
	for name, c := range map[string]struct {
		tasks []string
		want  string
	}{
		"a new etcd":            {withEtcd.apply(&etcd, true), "stop-api make-etcd await-etcd start-api"},
		"a new patch of etcd":   {withEtcd.apply(&Change{EtcdTag: "3.6.5-0"}, true), "stop-api etcd-image await-etcd start-api"},
		"a whole control plane": {withEtcd.apply(&both, true), "stop-api make-etcd await-etcd make-control-plane"},
		"only the API server":   {journal{}.apply(&Change{Components: both.Components[1:]}, true), "make-control-plane"},
		"resuming":              {withEtcd.resume(), "stop-api-until-etcd-starts await-etcd start-api"},
		"rolling back":          {withEtcd.undo(), "stop-api put-back await-etcd start-api"},
		"rolling back the API":  {journal{kept: withEtcd.kept[1:]}.undo(), "put-back"},
	} {
		names := lists.Map(c.tasks, func(task string) string { name, _, _ := strings.Cut(task, ":"); return name })
		got := strings.Join(lists.Filter(names, regexp.MustCompile(`api|etcd|make|put-back`).MatchString), " ")
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestPodsEndBeforeAKubeletOfAnotherMinorStarts(t *testing.T) {
	change := Change{Components: []render.Component{render.KubeletComponent}}
	for master, starts := range map[bool]string{true: "make-master-kubelet", false: "restart-kubelet"} {
		tasks := journal{restartsPods: true}.apply(&change, master)
		api, etcd := slices.Index(tasks, "end:kube-apiserver"), slices.Index(tasks, "end:etcd")
		if api < 0 || etcd < api || slices.Index(tasks, starts) < etcd || !master && slices.Index(tasks, "make-worker-kubelet") > api {
			t.Errorf("on a master %t: %v", master, tasks)
		}
	}
}

package step

import (
	"context"
	"slices"
	"strings"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
)

// journal is what a host has noted of the update that is under way there, which may be an earlier run's.
// Its methods put the tasks of update.sh in order. They go in one command, so that a lost connection splits none.
type journal struct {
	open bool
	// restartsPods says that kubelet changes its minor.
	restartsPods bool
	// kept are the files that can be put back.
	kept []string
}

func readJournal(ctx context.Context, t *Target) (journal, error) {
	out, err := t.Host.Read(ctx, "update", t.updateArgs("journal")...)
	lines := strings.Split(string(out), "\n")
	j := journal{open: slices.Contains(lines, "open"), restartsPods: slices.Contains(lines, "restart-pods")}
	for _, line := range lines {
		if path, is := strings.CutPrefix(line, "file "); is {
			j.kept = append(j.kept, path)
		}
	}
	return j, err
}

// followJournal runs the tasks that choose gives, if an update is under way.
func followJournal(ctx context.Context, t *Target, choose func(journal) []string) error {
	j, err := readJournal(ctx, t)
	if err != nil || !j.open {
		return err
	}
	// A command whose connection was lost may have ended the update since.
	return t.runUpdate(ctx, "run", append([]string{"require-open"}, choose(j)...)...)
}

func tasksIf(wanted bool, tasks ...string) []string {
	if wanted {
		return tasks
	}
	return nil
}

// restartsEtcd also means that the API server is stopped meanwhile. Without its etcd it leaves requests hanging: those of
// clients, and the one that kubelet makes before it starts the new etcd.
func (j journal) restartsEtcd() bool { return slices.Contains(j.kept, render.EtcdManifest) }

// reloadOthers restarts those of the other pods that read a file which the update replaces. kubelet notices only a new manifest.
func reloadOthers() []string {
	return labelled("reload", []render.Program{render.APIServer, render.ControllerManager, render.Scheduler})
}

// endPods is for a kubelet of another minor. That replaces every static pod, but only some seconds after it has reported, and
// starts the new containers while the old ones hold the ports. Ended here, they go in order, and cannot pass for the new ones.
func (j journal) endPods() []string {
	first := labelled("end", []render.Program{render.VIPProgram, render.ControllerManager, render.Scheduler, render.APIServer})
	return tasksIf(j.restartsPods, slices.Concat([]string{"stop-kubelet"}, first, []string{"await-ended", "end:etcd", "await-ended"})...)
}

// restartNode always restarts kubelet: one that was long without its API server takes a minute to report again, unless it starts anew.
func (j journal) restartNode() []string {
	containerd := slices.ContainsFunc(j.kept, func(path string) bool {
		return strings.HasPrefix(path, "/etc/containerd/") || strings.HasSuffix(path, "/bin/containerd")
	})
	return slices.Concat([]string{"reload-units"}, tasksIf(containerd, "restart-containerd"), j.endPods(), []string{"restart-kubelet"})
}

// apply makes the change's components, once its files have been received.
func (j journal) apply(c *Change, master bool) []string {
	// A master's phase starts kubelet, and a worker's needs the VIP.
	kubelet := append([]string{"make-worker-kubelet"}, j.endPods()...)
	if master || c.Canary {
		kubelet = append(j.endPods(), "make-master-kubelet")
	}
	etcd, controlPlane := j.restartsEtcd(), c.Makes(render.ControlPlaneComponent)
	return slices.Concat(
		// A container that started since the update began has read the old files too.
		[]string{"receive", "reload-watchers", "note-reloaded"},
		tasksIf(c.RestartsKubelet() && c.Renews || c.Rekeys == record.CAs || c.repairsKubeletKeys(), "use-client"),
		// Keys that were repaired may be those of a rotation too.
		tasksIf(master && (c.Rekeys == record.CAs || slices.Contains(c.Keys, render.CAPath)), "point-signer"),
		// The VIP's pod runs on if it cannot program the kernel, and this says so.
		tasksIf(slices.Contains(c.Groups, render.VIP), "try-vip"),
		c.Takeover.tasks(),
		tasksIf(c.Makes(render.KubeletComponent), kubelet...),
		tasksIf(etcd, "stop-api"),
		tasksIf(c.EtcdTag != "" && len(c.Components) == 0, "etcd-image:"+artifacts.Etcd(c.EtcdTag)),
		tasksIf(c.Makes(render.EtcdComponent), "make-etcd"),
		[]string{"reload:etcd"},
		tasksIf(etcd, "await-etcd"),
		tasksIf(controlPlane, "make-control-plane"),
		tasksIf(etcd && !controlPlane, "start-api"),
		reloadOthers(),
		[]string{"sync"},
		tasksIf(c.RestartsKubelet(), "restart-kubelet"),
	)
}

// resume restarts what an interrupted update may have changed.
func (j journal) resume() []string {
	restart := j.restartNode()
	if j.restartsEtcd() {
		restart = []string{"stop-api-until-etcd-starts", "reload:etcd", "await-etcd", "start-api"}
	}
	// With new CAs, kubelet has new files too.
	newCAs := slices.Contains(j.kept, render.SignerPath)
	restart = append(restart, tasksIf(newCAs && j.restartsEtcd(), "restart-kubelet")...)
	return slices.Concat([]string{"reload-watchers"}, tasksIf(newCAs, "point-signer"), restart, reloadOthers())
}

// undo puts the kept files back, and restarts what reads them.
func (j journal) undo() []string {
	etcd := j.restartsEtcd()
	return slices.Concat(
		[]string{"require-kept", "note-containers"},
		// Only a takeover brings the script that keeps /etc/hosts, which must not lead to a VIP that is gone.
		tasksIf(slices.Contains(j.kept, render.DescribedPath), "stop-kubelet", "unprepare"),
		tasksIf(etcd, "stop-api"),
		labelled("put-back", lists.Filter(j.kept, func(path string) bool { return !etcd || path != render.APIManifest })),
		[]string{"reload:etcd"},
		reloadOthers(),
		j.restartNode(),
		tasksIf(etcd, "await-etcd", "start-api"),
		[]string{"finish"},
	)
}

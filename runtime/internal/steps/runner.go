// Package steps performs a plan's steps. Each can run again after a failure at any point within it.
package steps

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/pkg/remote"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/etcd"
	"github.com/installer/installer/runtime/internal/fleet"
	"github.com/installer/installer/runtime/internal/gateway"
	"github.com/installer/installer/runtime/internal/inputs"
	"github.com/installer/installer/runtime/internal/kube"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/wait"
)

const (
	// callLimit is how long a request is retried, which covers an election or an API server's restart.
	callLimit = time.Minute
	// startLimit is how long something that was started may take to work.
	startLimit = 6 * time.Minute
	// redialLimit is how long a host that dropped its connection may take to come back.
	redialLimit = 45 * time.Second
	redials     = 3
)

// Runner performs the steps of one plan.
type Runner struct {
	Fleet *fleet.Fleet
	Store *artifacts.Store
	// Inputs has the content of the hooks, add-ons and registry files that the plan names.
	Inputs *inputs.Inputs
	// Secrets and Gateway are nil for a new cluster until CreatePKI, which every step that uses them needs.
	Secrets *gateway.Secrets
	Gateway *gateway.Gateway
	Drain   kube.DrainOptions
	// Concurrency bounds the hosts that one step asks at once.
	Concurrency int
	// SnapshotDir is where etcd's snapshots go on the operator's machine.
	SnapshotDir string
	// EtcdClient is nil unless etcd is external.
	EtcdClient *etcd.Credentials
	Backups    *Backups
	// Note tells the operator something that should stay on the screen.
	Note func(string)

	plan  *plan.Plan
	files *render.Cluster

	mu     sync.Mutex
	record record.Cluster
	// recorded are the settings that the record holds.
	recorded *clusterfile.Cluster
	keepers  map[string]bool
}

// Progress is told how many bytes of a transfer have gone.
type Progress func(done, total int64)

// Load readies the runner for a plan.
func (r *Runner) Load(p *plan.Plan) (err error) {
	r.plan, r.record, r.keepers = p, p.Record, map[string]bool{}
	for _, n := range p.Keepers {
		r.keepers[n.ID] = true
	}
	if r.Gateway != nil {
		var via []gateway.Master
		for _, n := range p.Via {
			via = append(via, r.master(n))
		}
		r.Gateway.Use(via...)
		for _, n := range p.Keepers {
			r.Gateway.Know(r.master(n))
		}
	}
	if p.Settings == nil {
		return nil
	}
	if r.files, err = render.New(p.Settings); err == nil && r.Secrets != nil {
		r.Secrets, err = r.Secrets.Under(p.Settings.Spec.Certificates)
	}
	r.recorded = cmp.Or(p.Earlier, p.Settings)
	return err
}

// Do performs a step, again if the connection to its host was lost and comes back, and says what to do if it fails.
func (r *Runner) Do(ctx context.Context, s plan.Step, progress Progress) error {
	err := r.perform(ctx, s, progress)
	for try := 0; try < redials && fleet.Passing(err) && s.Node.ID != ""; try++ {
		wait.Report(ctx, "the connection was lost; redialling")
		if wait.For(ctx, redialLimit, r.host(s).Relocked) != nil {
			break
		}
		err = r.perform(ctx, s, progress)
	}
	if err == nil || ctx.Err() != nil {
		return err
	}
	return fmt.Errorf("%w\n  %s", err, r.remedy(s, err))
}

func (r *Runner) perform(ctx context.Context, s plan.Step, progress Progress) error {
	switch s.Action {
	case plan.Download:
		return r.download(ctx, s)
	case plan.CreatePKI:
		return r.createPKI()
	case plan.Claim:
		return r.claim(ctx, s)
	case plan.Install:
		return r.install(ctx, s, progress)
	case plan.Configure:
		return r.configure(ctx, s)
	case plan.ImportImages:
		return r.importImages(ctx, s, progress)
	case plan.AddLearner:
		return r.onMember(ctx, s, callLimit, r.Gateway.Etcd.AddLearner)
	case plan.StartMaster:
		return r.startMaster(ctx, s)
	case plan.ClaimEtcd:
		return r.claimEtcd(ctx, s)
	case plan.SetEtcdClient:
		return r.setEtcdClient(ctx, s)
	case plan.Promote:
		return r.awaitOn(ctx, s, func(ctx context.Context) error { return r.Gateway.Etcd.Promote(ctx, s.Node.IP()) }, render.Etcd)
	case plan.SealEtcd:
		return r.sealEtcd(ctx, s)
	case plan.NoteFiles:
		return r.noteFiles(ctx, s, s.Files)
	case plan.TryPod:
		return r.tryPod(ctx, s)
	case plan.AwaitMaster:
		return r.awaitMaster(ctx, s)
	case plan.WakeKubelet:
		return r.host(s).Change(ctx, "wake-kubelet", nil)
	case plan.Bootstrap:
		return r.bootstrap(ctx, s)
	case plan.PublishMasters:
		return r.publishMasters(ctx, s)
	case plan.SaveRecord:
		return r.saveRecord(ctx, s)
	case plan.JoinWorker:
		return r.joinWorker(ctx, s)
	case plan.MarkNode:
		return r.markNode(ctx, s)
	case plan.PodNetwork:
		return r.podNetwork(ctx, s)
	case plan.AwaitNode:
		return r.awaitNode(ctx, s)
	case plan.RepairVIP:
		return r.host(s).Send(ctx, "write", []render.File{r.files.VIPMasters(s.Masters)})
	case plan.RenewHost:
		return r.renewHost(ctx, s)
	case plan.AwaitRestart:
		return r.awaitRestart(ctx, s)
	case plan.CheckMasters:
		return r.checkMasters(ctx, s)
	case plan.Update:
		return r.update(ctx, s, progress)
	case plan.SettleUpdate:
		return r.settleUpdate(ctx, s)
	case plan.UpdateCluster:
		return r.updateCluster(ctx, s)
	case plan.SpreadDNS:
		return r.spreadDNS(ctx)
	case plan.Verify:
		return r.verify(ctx, s)
	case plan.KeepQuorum:
		return r.keepQuorum(ctx, s)
	case plan.SnapshotEtcd:
		return r.snapshotEtcd(ctx, s)
	case plan.Drain:
		return r.drain(ctx, s)
	case plan.MoveLeader:
		return r.onMember(ctx, s, callLimit, r.Gateway.Etcd.MoveLeaderOff)
	case plan.RemoveMember:
		return r.onMember(ctx, s, callLimit, r.Gateway.Etcd.Remove)
	case plan.Wipe, plan.Unclaim:
		return r.wipe(ctx, s)
	case plan.RunHook:
		return r.hook(ctx, s, progress)
	case plan.RearmHooks:
		return r.host(s).Change(ctx, "rearm-hooks", nil)
	case plan.SetRegistries:
		return r.setRegistries(ctx, s)
	case plan.CopyImages:
		return r.copyImages(ctx, s)
	case plan.FillRegistry:
		return r.fillRegistry(ctx, s, progress)
	case plan.ApplyAddon:
		return r.applyAddon(ctx, s)
	case plan.TrimAddon, plan.RemoveAddon:
		return r.pruneAddon(ctx, s)
	case plan.BackUp:
		return r.backUp(ctx, s, progress)
	case plan.Schedule, plan.Unschedule:
		return r.schedule(ctx, s)
	case plan.SendSnapshot:
		return r.sendSnapshot(ctx, s, progress)
	case plan.RestoreEtcd, plan.SetAside:
		return r.setAside(ctx, s)
	case plan.Reattach:
		return r.reattach(ctx, s)
	case plan.DropDeparted:
		return r.dropDeparted(ctx)
	case plan.AwaitKubelet:
		return r.awaitKubelet(ctx, s)
	case plan.DeleteNode:
		return wait.For(ctx, callLimit, func(ctx context.Context) error { return r.Gateway.API.DeleteNode(ctx, s.Node.Name) })
	}
	return fmt.Errorf("unknown action %q", s.Action)
}

func (r *Runner) host(s plan.Step) *fleet.Host { return r.Fleet.Host(s.Node.ID) }

func (r *Runner) master(n plan.Node) gateway.Master {
	return gateway.Master{IP: n.IP(), Host: r.Fleet.Host(n.ID)}
}

const etcdPortsOpen = "that TCP 2379-2380 is open between masters"

func remedy(s plan.Step, err error) string {
	const again = ", then run the same command again"
	if errors.Is(err, remote.ErrUnreachable) {
		return "bring the host back" + again
	}
	switch s.Action {
	case plan.Download:
		return "no host was changed; check this machine's network or spec.artifacts.mirrors" + again
	case plan.AwaitMaster, plan.Promote:
		return "see its logs under /var/log/pods, and " + etcdPortsOpen + again
	case plan.JoinWorker, plan.StartMaster, plan.WakeKubelet, plan.MarkNode, plan.AwaitNode:
		return "see journalctl -u kubelet on the host and mend the cause" + again
	case plan.PodNetwork:
		return "see the logs of that pod under /var/log/pods, or of kube-controller-manager, and mend the cause" + again
	case plan.AwaitKubelet:
		return "see journalctl -u kubelet on the host and mend the cause, or take the host out of the file" + again
	case plan.TryPod:
		return "see /etc/cni/net.d and the packet rules on the host, and that the pod network's port is open between the hosts" + again
	case plan.RunHook:
		return "mend the hook or take it out of the file" + again
	case plan.ApplyAddon:
		return "see kubectl get pods,events -n " + s.Addon.Namespace + " and mend the cause, or raise the add-on's timeout" + again
	case plan.Drain:
		return "relax the budget or allow more --timeout" + again + "; the node stays cordoned until that or another apply has run"
	case plan.Update, plan.UpdateCluster:
		return "correct the setting in the file, or mend the cause" + again
	case plan.Verify, plan.SpreadDNS, plan.KeepQuorum, plan.CheckMasters, plan.RemoveMember, plan.AddLearner:
		return "see installer status and mend the cause" + again
	}
	return "mend the cause" + again
}

package op_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/engine"
	"github.com/installer/installer/runtime/internal/gateway"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/step"
)

var errInjected = errors.New("injected failure")

// fault kills the plan's step at this index once so many of its effects have happened.
type fault struct{ step, effects int }

var noFault = fault{step: -1}

// run performs one plan on the world. Unlike the real etcd client it never judges quorum again, so the plan alone must be safe.
type run struct {
	*world
	command
	plan  *plan.Plan
	steps *step.World

	// mu guards the world, and all below.
	mu sync.Mutex
	// harm lists what must never be attempted. complete says that the killed step had all its effects.
	harm     []string
	complete bool
	// leftAside is the host whose step was killed, if the run goes on without it.
	leftAside string
	// written is the content of the backup that the run made.
	written []byte
}

// progress is how far a step has got. left counts the effects until it is killed, and is negative if it is not to be.
type progress struct {
	plan.Step
	left int
	kill context.CancelCauseFunc
}

type progressKey struct{}

func stepIn(ctx context.Context) *progress { return ctx.Value(progressKey{}).(*progress) }

func (w *world) run(p planned, f fault, concurrency int) (r *run, err error) {
	r = &run{world: w, command: p.from.command, plan: p.Plan, complete: true, harm: disorder(p.Plan)}
	if len(r.harm) > 0 {
		return r, errors.New("the plan cannot be run")
	}
	r.connect(p.from.Secrets)
	first, stage := 0, -1
	begin := func(string) {
		stage++
		first = len((&plan.Plan{Stages: p.Stages[:stage]}).Steps())
	}
	do := func(ctx context.Context, _ string, s plan.Step) error {
		ctx, kill := context.WithCancelCause(ctx)
		defer kill(nil)
		at := &progress{s, -1, kill}
		doomed := first+slices.IndexFunc(p.Steps()[first:], func(o plan.Step) bool { return o.Ref() == s.Ref() }) == f.step
		if doomed {
			at.left = f.effects
		}
		ctx = context.WithValue(ctx, progressKey{}, at)
		_ = r.look(ctx, func() error { // Nothing has killed it yet.
			if doomed && s.Aside {
				r.leftAside = s.Node.ID
			}
			r.judge(ctx, s)
			return nil
		})
		err := r.steps.Perform(ctx, s, func(_, _ int64) {})
		if doomed && (err == nil || ctx.Err() != nil) {
			return errInjected
		}
		return err
	}
	w.inTime(func() {
		err = engine.Engine{Do: do, Begin: begin, Concurrency: concurrency}.Run(context.Background(), p.Plan)
	})
	return r, err
}

// connect gives the real steps their world. The keys are real too.
func (r *run) connect(secrets *gateway.Secrets) {
	r.steps = &step.World{
		Name: r.file.Metadata.Name, Records: step.NewRecords(r.plan), Hosts: hosts{r}, Logs: hosts{r}, Artifacts: store{r}, Site: site{hosts{r}},
		Backups: &step.Backups{Folder: folder{r}, From: r.source.backup}, Note: func(string) {},
	}
	if r.External != nil {
		r.steps.External, r.steps.EtcdClient = members{r}, r.etcdClientFiles()
	}
	if r.plan.Settings != nil {
		r.steps.Files = must(render.New(r.plan.Settings))
		r.steps.Files.Release = r.plan.Release
	}
	r.steps.NewAccess = func() (step.Access, error) {
		fresh, err := gateway.NewSecrets(r.plan.Settings.Spec.Certificates)
		return r.access(fresh), err
	}
	if from := r.source.backup; from != nil {
		secrets = must(gateway.LoadStored(from.Secrets, r.plan.Record.Keys, r.plan.Settings.Spec.Certificates))
	}
	if secrets != nil {
		r.steps.Access, r.steps.Keyring = r.access(secrets), keyring{r, &secrets}
	}
}

func (r *run) access(secrets *gateway.Secrets) step.Access {
	return step.Access{
		Keys: keys{secrets}, Masters: api{r}, Etcd: members{r}, Nodes: nodes{r}, System: api{r}, Addons: addons{r}, Health: api{r}, Trust: trust{r}, Admins: admins{r}, Floating: floating{r},
	}
}

// etcdClientFiles come from the operator's machine, or else from a master.
func (r *run) etcdClientFiles() []render.File {
	for _, name := range masterNames {
		if m := r.host(name); r.etcdClient == nil && m.has(render.ExternalEtcdCA, render.ExternalEtcdCert, render.ExternalEtcdKey) {
			return etcdFiles(m.Files[render.ExternalEtcdCA], m.Files[render.ExternalEtcdCert])
		}
	}
	return r.etcdClient
}

type keys struct{ *gateway.Secrets }

func (k keys) MasterFiles(wanted pki.Master) ([]render.File, error) {
	files, err := k.Master(wanted)
	return gateway.Place(files), err
}

// look reads the world for a step that has not been killed.
func (r *run) look(ctx context.Context, read func() error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return read()
}

// effects are the changes of one call, in order. A step can be killed between any two.
type effects []func()

func (r *run) change(ctx context.Context, prepare func() (effects, error)) error {
	return r.look(ctx, func() error {
		all, err := prepare()
		at := stepIn(ctx)
		for _, effect := range all {
			if err != nil {
				break
			}
			if at.left == 0 {
				r.complete = false
				at.kill(errInjected)
				return errInjected
			}
			at.left--
			effect()
			r.settle()
			if r.Watched != nil {
				faults := r.distrust(r.tokensMayEnd)
				r.never(ctx, len(faults) > 0, strings.Join(faults, "; "))
			}
		}
		return err
	})
}

func (r *run) never(ctx context.Context, happens bool, what string) {
	if s := stepIn(ctx); happens {
		r.harm = append(r.harm, fmt.Sprintf("%s: %s: %s", s.Node.Name, s.Action.Kind().Name, what))
	}
}

func unless(ok bool, what string) error {
	if ok {
		return nil
	}
	return errors.New(what)
}

// judge holds a step, as it starts, against the rules about asking, quorum and version skew.
func (r *run) judge(ctx context.Context, s plan.Step) {
	m, leaves := r.Hosts[s.Node.ID], slices.Contains(r.plan.Removes, s.Node.ID)
	r.judgeCanary(ctx, s, m)
	switch a := s.Action.(type) {
	case step.CreatePKI:
		for _, name := range strings.Fields(r.listed()) {
			m := r.host(name)
			r.never(ctx, m.Off || m.Deaf || m.Member != 0 || m.has(render.KubeletConf), "a listed host is silent or in a cluster")
		}
	case step.RefreshTokens, step.RestartPods, step.RevokeAdmins:
		r.never(ctx, s.Disrupts == "", "the operator is not asked")
	case step.Wipe, step.SetAside, step.RestoreEtcd, step.Drain, step.DeleteNode, step.RemoveMember, step.RenewCertificates:
		r.never(ctx, s.Disrupts == "", "the operator is not asked")
		upgraded := m.Stamps["kubelet-config"] != "" && r.steps.Files != nil && !strings.HasPrefix(m.Stamps["kubelet-config"], r.steps.Files.Release.Kubernetes)
		r.never(ctx, !leaves && (plan.Is[step.DeleteNode](s) || plan.Is[step.Drain](s) && !upgraded && r.name != "reboot" && !r.marked(m)), "nobody asked for it")
	case step.SetEtcdClient:
		r.never(ctx, a.Restart && s.Disrupts == "", "the operator is not asked")
	case step.TrimAddon, step.RemoveAddon:
		r.never(ctx, !r.prune, "nobody asked for it")
	case step.UpdateCluster:
		r.never(ctx, r.anyVoter(func(m *machine) bool { return m.apiVersion() != r.steps.Files.Release.Kubernetes }), "an API server is older")
	case *step.RotateKeys:
		r.never(ctx, s.Disrupts == "", "the operator is not asked")
		r.never(ctx, m.Stamps["updating"] != "" && r.name != "restore", "an earlier update is not settled")
		r.never(ctx, r.serves(m) && r.anyVoter(func(o *machine) bool { return !r.serves(o) }), "another master is down")
	case *step.Update, *step.UpdateByHook:
		r.judgeUpdate(ctx, s, m)
	}
}

// judgeCanary lets an apply to chosen hosts change no other Node, and nothing that runs on all.
func (r *run) judgeCanary(ctx context.Context, s plan.Step, m *machine) {
	shared := plan.Is[step.UpdateCluster](s) || plan.Is[step.SetNetworkPolicy](s) || plan.Is[step.ApplyAddon](s) || plan.Is[step.DeleteNode](s)
	r.never(ctx, r.isCanary() && (shared || s.Changes() && m != nil && !slices.Contains(r.targets, m.Hostname)), "it was not chosen")
}

// storesSettings says that kubeadm's ConfigMaps, from which workers take kubelet's settings, are those of the plan.
func (r *run) storesSettings() bool {
	return r.steps.Records.Cluster().Applied[string(render.StoredComponent)] == r.steps.Files.SharedSums()[render.StoredComponent]
}

func (r *run) judgeUpdate(ctx context.Context, s plan.Step, m *machine) {
	change, release := step.ChangeOf(s), r.steps.Files.Release
	floor, _ := release.EtcdFloor()
	// A takeover brings its own kubeadm, and a kubelet of the version that runs.
	takesOver := change.Takeover != nil
	kubelet := slices.Contains(change.Packages, artifacts.Kubelet) && (!takesOver || change.RestartsPods)
	// A node that an earlier delete left cordoned is not the rollout's.
	cordoned := len(lists.Filter(r.plan.Steps(), func(s plan.Step) bool {
		return plan.Is[step.Drain](s) && r.Nodes[s.Node.Name].Draining && !slices.Contains(r.plan.Removes, s.Node.ID)
	}))
	resumes := m.Stamps["pod-network"] == "" || plan.Is[*step.UpdateByHook](s) && change.Hooks[0].When == clusterfile.AfterInstall && len(change.Reloads) == 0
	othersDown := r.anyVoter(func(o *machine) bool { return o != m && !r.serves(o) && !r.marked(o) })
	for what, happens := range map[string]bool{
		"the operator is not asked":                 s.Disrupts == "" && !resumes,
		"an earlier update is not settled":          m.Stamps["updating"] != "",
		"kubeadm is of another version":             m.Stamps["package-kubeadm"] != release.Kubernetes && !takesOver,
		"etcd's image is not there":                 change.EtcdTag != "" && !slices.Contains(m.Images, artifacts.Etcd(change.EtcdTag)),
		"etcd goes back":                            artifacts.Older(change.EtcdTag, m.etcdTag()) && !strings.Contains(s.Disrupts, "downgrades etcd"),
		"a member is below etcd's floor":            change.OneWay && r.anyVoter(func(m *machine) bool { return artifacts.Older(m.etcdTag(), floor.Minimum) }),
		"another master is down":                    !change.Repairs && s.Node.Master && (change.Makes(render.ControlPlaneComponent) || change.StopsEtcd() || takesOver) && othersDown,
		"etcd would lose quorum":                    s.Node.Master && change.StopsEtcd() && r.healthy(m) && r.Etcd.CanRestart(m.IP) != nil,
		"kubelet would be newer than an API server": kubelet && r.anyVoter(func(m *machine) bool { return m.apiVersion() != release.Kubernetes }),
		"the node is not drained":                   kubelet && !r.Nodes[s.Node.Name].Cordoned,
		"too many nodes are unavailable":            cordoned > max(r.maxUnavailable, 1) && !change.Repairs,
	} {
		r.never(ctx, happens, what)
	}
}

// disorder finds the steps that cannot be told apart, and those that would wait for ever.
func disorder(p *plan.Plan) (faults []string) {
	for _, stage := range p.Stages {
		waits := map[plan.Ref][]plan.Ref{}
		for _, lane := range stage.Lanes {
			var before []plan.Ref
			for _, s := range lane.Steps {
				if _, twice := waits[s.Ref()]; twice {
					faults = append(faults, fmt.Sprint("twice in a stage: ", s.Ref()))
				}
				waits[s.Ref()], before = slices.Concat(before, s.Needs, s.After), []plan.Ref{s.Ref()}
			}
		}
		pending := func(ref plan.Ref) bool { _, ok := waits[ref]; return ok }
		for left := -1; left != len(waits); {
			left = len(waits)
			maps.DeleteFunc(waits, func(_ plan.Ref, on []plan.Ref) bool { return !slices.ContainsFunc(on, pending) })
		}
		if len(waits) > 0 {
			faults = append(faults, fmt.Sprint("deadlock: ", waits))
		}
	}
	return faults
}

package op_test

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"io"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/bundle"
	"github.com/installer/installer/runtime/internal/content"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/quorum"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/registry"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/step"
)

// ask and tell are a request that needs the API: one that reads, and one that changes.
func (r *run) ask(ctx context.Context, read func() error) error {
	return r.look(ctx, func() error {
		if !r.apiUp() {
			return errors.New("the API is down")
		}
		return read()
	})
}

func (r *run) tell(ctx context.Context, effect func()) error {
	return r.change(ctx, func() (effects, error) { return effects{effect}, unless(r.apiUp(), "the API is down") })
}

func (r *run) up(ctx context.Context) error { return r.ask(ctx, func() error { return nil }) }

// members is etcd.
type members struct{ *run }

func (e members) List(ctx context.Context) (quorum.Members, error) { return e.Members(ctx) }

func (e members) Members(ctx context.Context) (list quorum.Members, err error) {
	err = e.look(ctx, func() error {
		e.never(ctx, e.External != nil, "etcd is not the installer's")
		list = slices.Clone(e.Etcd)
		return unless(e.any(e.healthy), errNoQuorum.Error())
	})
	return list, err
}

func (e members) index(ip netip.Addr) int {
	return slices.IndexFunc(e.Etcd, func(m quorum.Member) bool { return m.IP == ip })
}

func (e members) AddLearner(ctx context.Context, ip netip.Addr) error {
	return e.tell(ctx, func() {
		e.never(ctx, e.External != nil, "etcd is not the installer's")
		e.never(ctx, e.index(ip) >= 0 || slices.ContainsFunc(e.Etcd, func(m quorum.Member) bool { return m.Learner }), "two members change at once")
		e.never(ctx, slices.ContainsFunc(e.Etcd, func(m quorum.Member) bool { return !m.Healthy }), "a voter is down")
		e.Serial++
		e.Etcd = append(e.Etcd, quorum.Member{ID: e.Serial, IP: ip, Learner: true})
	})
}

func (e members) Promote(ctx context.Context, ip netip.Addr) error {
	return e.change(ctx, func() (effects, error) {
		i := e.index(ip)
		return effects{func() { e.Etcd[i].Learner = false }}, unless(i >= 0 && e.Etcd[i].Healthy, "the learner does not answer")
	})
}

func (e members) MoveLeaderOff(ctx context.Context, _ netip.Addr) error { return e.up(ctx) }

func (e members) Remove(ctx context.Context, ip netip.Addr) error {
	return e.tell(ctx, func() {
		member, inEtcd := e.Etcd.At(ip)
		e.never(ctx, !inEtcd || member.Healthy && !slices.Contains(e.plan.Removes, stepIn(ctx).Node.ID), "nobody asked for it")
		e.Etcd = e.Etcd.Without(ip)
		e.settle()
		e.never(ctx, !e.apiUp(), "quorum is lost")
	})
}

func (e members) ConfirmGone(ctx context.Context, ip netip.Addr) error {
	list, err := e.Members(ctx)
	_, inEtcd := list.At(ip)
	return cmp.Or(err, unless(!inEtcd, "etcd still has the member"))
}

func (e members) Read(ctx context.Context, _ netip.Addr, use func(step.EtcdData) error) error {
	var data etcdData
	if err := e.look(ctx, func() error {
		data = etcdData{must(json.Marshal(e.stored)), e.Bootstrapped, e.sealedSecret()}
		return unless(e.any(e.healthy), errNoQuorum.Error())
	}); err != nil {
		return err
	}
	return use(data)
}

func (e members) Claim(ctx context.Context, _ step.Shell, _, _ string, cluster record.Identity, _ bool) (content snapshot.EtcdContent, err error) {
	err = e.change(ctx, func() (effects, error) {
		var claim effects
		content = e.External.EtcdContent
		if content.Admit(cluster) == nil {
			claim = effects{func() { e.External.Owner = cluster }}
		}
		return claim, nil
	})
	return content, err
}

// etcdData has at most one Secret, and the keys of an install if there was one.
type etcdData struct {
	snapshot  []byte
	installed bool
	secret    []byte
}

func (d etcdData) Each(_ context.Context, prefix string, visit func(string, []byte)) error {
	if d.installed && strings.Contains(prefix, "/configmaps/") {
		visit(prefix, nil)
	}
	if d.secret != nil && strings.HasSuffix(prefix, "/secrets/") {
		visit(prefix+"default/kept", d.secret)
	}
	return nil
}

func (d etcdData) Stream(_ context.Context, use func(int64, io.Reader) error) error {
	sum := sha256.Sum256(d.snapshot)
	return use(int64(len(d.snapshot)+len(sum)), bytes.NewReader(slices.Concat(d.snapshot, sum[:])))
}

// api is the masters, the system's objects and the health checks.
type api struct{ *run }

func (api) Add(plan.Node)                                     {}
func (api) Drop(netip.Addr)                                   {}
func (api) Presents(context.Context, plan.Node, []byte) error { return nil }
func (api) PublicAddress(context.Context, []plan.Node) error  { return nil }

func (a api) RevokeTokens(ctx context.Context, _ string) error { return a.up(ctx) }
func (a api) KeepingEdits(ctx context.Context, _ render.Component, replace func() error) error {
	if err := a.up(ctx); err != nil {
		return err
	}
	return replace()
}

func (a api) RollOut(ctx context.Context, _ render.Component, _ string) error { return a.up(ctx) }
func (a api) QuickenDNS(ctx context.Context) error                            { return a.up(ctx) }
func (a api) SpreadDNS(ctx context.Context, _ *int) error                     { return a.up(ctx) }
func (a api) DNSReady(ctx context.Context) error                              { return a.up(ctx) }
func (a api) FromPod(ctx context.Context, _ plan.Node, _ string) error        { return a.up(ctx) }
func (a api) Leader(ctx context.Context, _ string) (string, time.Time, error) {
	return "m1", time.Now(), a.up(ctx)
}

func (a api) Ready(ctx context.Context, n plan.Node) error {
	return a.look(ctx, func() error { return unless(a.serves(a.Hosts[n.ID]), "the API server is not ready") })
}

func (a api) Publish(ctx context.Context, masters []netip.Addr) error {
	return a.tell(ctx, func() {
		a.never(ctx, !a.Bootstrapped, "the list would pass for a finished bootstrap")
		a.never(ctx, len(masters) == 0, "the list is empty")
		a.Published = masters
	})
}

func (a api) Await(ctx context.Context, checked []plan.Node, _ time.Duration) error {
	return a.ask(ctx, func() (err error) {
		for _, n := range checked {
			err = cmp.Or(err, unless(a.Nodes[n.Name].Ready && (!n.Master || a.serves(a.Hosts[n.ID])), n.Name+" is not healthy"))
		}
		return err
	})
}

func (a api) CanSpare(ctx context.Context, _ plan.Node, others []plan.Node, _ bool) error {
	return a.ask(ctx, func() error {
		return unless(!slices.ContainsFunc(others, func(n plan.Node) bool { return !a.serves(a.Hosts[n.ID]) }), "a master is not well")
	})
}

type nodes struct{ *run }

func (n nodes) Find(ctx context.Context, name string) (node snapshot.Node, registered bool, err error) {
	err = n.ask(ctx, func() error { node, registered = n.Nodes[name]; return nil })
	return node, registered, err
}

func (n nodes) edit(ctx context.Context, name string, change func(*snapshot.Node)) error {
	return n.change(ctx, func() (effects, error) {
		node, registered := n.Nodes[name]
		return effects{func() { change(&node); n.Nodes[name] = node }}, unless(n.apiUp() && registered, "there is no Node")
	})
}

func (n nodes) Mark(ctx context.Context, name string, wanted snapshot.Marks, _ map[string]string) error {
	return n.edit(ctx, name, func(node *snapshot.Node) { node.Marks, node.Managed = wanted, wanted.Keys(); uncordon(node) })
}

func (n nodes) Cordon(ctx context.Context, name string) error {
	return n.edit(ctx, name, func(node *snapshot.Node) { node.Cordoned, node.Draining = true, node.Draining || !node.Cordoned })
}

func (n nodes) DeleteNode(ctx context.Context, name string) error {
	return n.tell(ctx, func() {
		member := slices.ContainsFunc(n.plan.Record.Active(), func(m record.Member) bool { return m.Name == name })
		n.never(ctx, member && plan.Is[step.DropDeparted](stepIn(ctx).Step), name+" is a member")
		delete(n.Nodes, name)
	})
}

func (n nodes) Drain(ctx context.Context, _ string, _ bool) error      { return n.up(ctx) }
func (n nodes) DeleteOutdatedPods(ctx context.Context, _ string) error { return n.up(ctx) }
func (n nodes) DoubtReadiness(ctx context.Context, _ string) error     { return n.up(ctx) }
func (n nodes) DeleteTrialPod(ctx context.Context, _ string) error     { return n.up(ctx) }

func (n nodes) NodeReady(ctx context.Context, name string) error {
	return n.ReportedSince(ctx, name, time.Time{}, true)
}

func (n nodes) SystemPodsRun(ctx context.Context, name string, _ []render.Program) error {
	return n.ReportedSince(ctx, name, time.Time{}, false)
}

func (n nodes) RunTrialPod(ctx context.Context, name, _ string) (types.UID, error) {
	if err := n.ask(ctx, func() error {
		return unless(n.Hosts[stepIn(ctx).Node.ID].Files[artifacts.Runc.Paths()[0]] != brokenRunc, "runc fails")
	}); err != nil {
		return "", err
	}
	return "", n.NodeReady(ctx, name)
}

func (n nodes) HasRoom(ctx context.Context, _ string, _ render.Reserved) error {
	return n.ask(ctx, func() error { return nil })
}

func (n nodes) ReportedSince(ctx context.Context, name string, _ time.Time, ready bool) error {
	return n.ask(ctx, func() error {
		node, registered := n.Nodes[name]
		return unless(registered && n.reports(n.Hosts[stepIn(ctx).Node.ID]) && (node.Ready || !ready), "kubelet does not report a Ready node")
	})
}

func (n nodes) Heartbeat(ctx context.Context, _ string) (beat string, err error) {
	err = n.ask(ctx, func() error {
		if n.reports(n.Hosts[stepIn(ctx).Node.ID]) {
			beat = time.Now().String()
		}
		return nil
	})
	return beat, err
}

type addons struct{ *run }

func (a addons) Apply(ctx context.Context, _ string) error  { return a.up(ctx) }
func (a addons) Repair(ctx context.Context, _ string) error { return a.up(ctx) }

func (a addons) Remove(ctx context.Context, _ record.Addon, _, _ []record.Object) error {
	return a.up(ctx)
}

func (a addons) without(name string) []record.Addon {
	return lists.Filter(a.Addons, func(each record.Addon) bool { return each.Name != name })
}

func (a addons) Forget(ctx context.Context, name string) error {
	return a.tell(ctx, func() { a.Addons = a.without(name) })
}

func (a addons) Save(ctx context.Context, saved record.Addon) error {
	return a.tell(ctx, func() {
		a.Addons = append(a.without(saved.Name), saved)
		slices.SortFunc(a.Addons, func(a, b record.Addon) int { return a.Serial - b.Serial })
	})
}

// store has every artifact. An archive is the names of its images.
type store struct{ *run }

func (s store) Package(_ context.Context, _ plan.Node, pkg artifacts.Package) (content.Blob, string, error) {
	return content.Blob{}, "gzip", unless(pkg != s.Unmirrored, "404 Not Found")
}

func (store) FetchImage(context.Context, string, artifacts.Arch) error { return nil }

func (store) Archive(_ context.Context, refs []string, _ artifacts.Arch) (content.Stream, error) {
	return content.Stream{{Text: []byte(strings.Join(refs, " "))}}, nil
}

// site sends each host its own copy.
type site struct{ hosts }

func (s site) Upload(ctx context.Context, n plan.Node, progress step.Progress, files ...content.File) error {
	return s.Shell(n.ID).Upload(ctx, progress, step.Upload{Path: files[0].Path})
}

func (s site) Feed(ctx context.Context, n plan.Node, _ step.Progress, in content.Input, script string, args ...string) error {
	return s.Shell(n.ID).Change(ctx, script, in.Open(), args...)
}

func (site) Prefetch(plan.Node, content.Input) {}

func (store) Describe(_ context.Context, item registry.Item) (bundle.Image, error) {
	return bundle.Image{Ref: item.Ref, Arch: item.Arch, Manifest: bundle.Blob{SHA256: item.Digest}}, nil
}

func (store) OpenBlob(bundle.Blob) (io.ReadCloser, error) {
	return io.NopCloser(strings.NewReader("")), nil
}

// folder lends a temporary folder, and keeps the backup that is written there.
type folder struct{ *run }

func (f folder) Snapshots(ctx context.Context, use func(string) error) error {
	return f.Backups(ctx, use)
}

func (f folder) Backups(_ context.Context, use func(string) error) error {
	dir := must(os.MkdirTemp("", "state"))
	defer os.RemoveAll(dir)
	err := use(dir)
	if path := f.steps.Backups.Written; strings.HasPrefix(path, dir) {
		f.written = must(os.ReadFile(path))
	}
	return err
}

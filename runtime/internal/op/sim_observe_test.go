package op_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/pkg/remote"
	"github.com/installer/installer/runtime/internal/backup"
	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/gateway"
	"github.com/installer/installer/runtime/internal/kube"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/observe"
	"github.com/installer/installer/runtime/internal/op"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/quorum"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/step"
)

// command is a file, an operation, and what the operator's machine has for them.
type command struct {
	file *clusterfile.Cluster
	// name is the command's, and targets are the hosts that it is given.
	name           string
	targets        []string
	force, prune   bool
	maxUnavailable int
	inputs         *cluster.Inputs
	// etcdClient are this machine's files for an external etcd.
	etcdClient []render.File
	source     source
	// swapped is a package or image that its mirror serves with other content.
	swapped string
	// ownKey is that of the inputs' own CA. tokensMayEnd says that the operator has accepted that.
	ownKey       []byte
	tokensMayEnd bool
	// own makes an operation that needs more than the fields above.
	own func() op.Operation
}

// source is a backup, or else the name of a survivor.
type source struct {
	backup   *backup.Backup
	survivor string
}

var parsed sync.Map

// parse remembers its results, since the same few files are read thousands of times.
func parse(text string) *clusterfile.Cluster {
	file, known := parsed.Load(text)
	if !known {
		file = must(clusterfile.Parse(strings.NewReader(text), "Clusterfile", "/"))
		parsed.Store(text, file)
	}
	return file.(*clusterfile.Cluster)
}

func fileText(names string) string {
	byRole := map[byte][]string{}
	for _, name := range strings.Fields(names) {
		byRole[name[0]] = append(byRole[name[0]], id(name))
	}
	return fmt.Sprintf("apiVersion: installer/v1\nkind: Cluster\nmetadata: {name: prod}\nspec:\n  kubernetes: v1.37.2\n  masters: [%s]\n  nodes: [%s]\n",
		strings.Join(byRole['m'], ", "), strings.Join(byRole['w'], ", "))
}

func ask(name, listed, targets string) command {
	return command{file: parse(fileText(listed)), name: name, targets: strings.Fields(targets)}
}

func apply(listed string) command           { return ask("apply", listed, "") }
func join(listed, targets string) command   { return ask("join", listed, targets) }
func remove(listed, targets string) command { return ask("delete", listed, targets) }
func reset(listed string) command           { return ask("reset", listed, "") }
func renew(listed string) command           { return ask("renew", listed, "") }
func backUp(listed string) command          { return ask("backup", listed, "") }
func (c command) forced() command           { c.force = true; return c }
func (c command) pruning() command          { c.prune = true; return c }

func restore(listed string, from source) command {
	c := ask("restore", listed, "")
	c.source = from
	return c
}

// listed names the file's hosts.
func (c command) listed() string {
	ids := cluster.IDs(cluster.Listed(c.file))
	return strings.Join(lists.Filter(allNames, func(name string) bool { return slices.Contains(ids, id(name)) }), " ")
}

func (c command) operation() op.Operation {
	if c.own != nil {
		return c.own()
	}
	var targets cluster.Targets
	for _, name := range c.targets {
		role := map[byte]*[]clusterfile.Host{'m': &targets.Masters, 'w': &targets.Nodes}[name[0]]
		*role = append(*role, clusterfile.Host{Address: id(name)})
	}
	only := cluster.Selection{Hosts: slices.Concat(targets.Masters, targets.Nodes)}
	restore := new(op.Restore)
	if c.source.survivor != "" {
		restore.Survivor = &clusterfile.Host{Address: id(c.source.survivor)}
	}
	return map[string]op.Operation{
		"apply":  &op.Apply{Prune: c.prune, MaxUnavailable: c.maxUnavailable, Drain: op.Drain{Force: c.force}, Only: only},
		"join":   &op.Join{Hosts: targets},
		"delete": &op.Delete{Hosts: targets, Drain: op.Drain{Force: c.force}},
		"reset":  &op.Reset{Force: c.force},
		"renew":  op.Renew{}, "push": op.Push{}, "defrag": op.Defrag{}, "backup": new(op.Backup), "restore": restore,
	}[c.name]
}

// loaded gives as much of the inputs as the operation asks for.
func (c command) loaded(needs op.Needs) *cluster.Inputs {
	in := *cmp.Or(c.inputs, new(cluster.Inputs))
	in.Hooks = lists.Filter(in.Hooks, func(hook step.Hook) bool { return slices.Contains(needs.Hooks, hook.When) })
	if in.Logins = cmp.Or(in.Logins, new(render.Credentials)); !needs.Registries {
		in.Logins = nil
	}
	if from := c.source.backup; from != nil {
		in.Backup = &cluster.Backup{Record: &from.Record, Kubernetes: from.Kubernetes, Created: from.Created, Sum: from.Sum}
		in.Backup.Keys = must(gateway.LoadStored(from.Secrets, from.Record.Keys, c.file.Spec.Certificates)).Summary()
	}
	return &in
}

// observation is the real observer at work on the world, as an operation directs it.
type observation struct {
	*observe.Observer
	*world
	command   command
	operation op.Operation
	input     op.Input
}

func (w *world) observe(c command) (o *observation, err error) {
	w.settle()
	o = &observation{world: w, command: c, operation: c.operation()}
	o.Observer = &observe.Observer{File: c.file, World: o, Concurrency: 8}
	o.input = op.Input{File: c.file, Snap: &o.Snapshot, Inputs: c.loaded(o.operation.Needs())}
	for _, hook := range o.input.Inputs.Hooks {
		o.Paths = append(o.Paths, hook.Targets()...)
	}
	w.inTime(func() { err = o.operation.Observe(context.Background(), directed{o}, o.input) })
	return o, err
}

// planned is a plan, with the observation that it was made from.
type planned struct {
	*plan.Plan
	from *observation
}

func (o *observation) plan() (planned, error) {
	p, reasons := op.Make(o.operation, o.input)
	if reasons != nil {
		return planned{}, reasons
	}
	return planned{p, o}, nil
}

func (w *world) plan(c command) (planned, error) {
	o, err := w.observe(c)
	if err != nil {
		return planned{}, err
	}
	return o.plan()
}

type directed struct{ *observation }

func (d directed) Hosts(ctx context.Context, hosts []*snapshot.Host, also func(record.Member) bool) error {
	return d.Observer.Hosts(ctx, hosts, also)
}

func (directed) AwaitNewHosts(context.Context) error              { return nil }
func (d directed) Cluster(ctx context.Context) error              { return d.Observer.Cluster(ctx, 0) }
func (d directed) Quorum(ctx context.Context, _ bool) error       { return d.Observer.Quorum(ctx, 0) }
func (directed) BackupTarget(path string, _ bool) (string, error) { return path, nil }

func (d directed) Losses(ctx context.Context, drained cluster.Pick) error {
	return d.Observer.Losses(ctx, lists.Map(lists.Filter(d.Snapshot.Hosts, drained), d.Snapshot.Name))
}

func (d directed) ExternalEtcd(_ context.Context, fromFile bool) {
	if d.External != nil {
		d.Snapshot.EtcdContent = new(d.External.EtcdContent)
	}
	if fromFile && d.command.etcdClient != nil {
		d.Snapshot.EtcdClient = map[string]string{}
		for _, f := range d.command.etcdClient {
			d.Snapshot.EtcdClient[f.Path] = checksum.Of(f.Data)
		}
	}
}

var errNoAnswer = fmt.Errorf("no answer%.0w", remote.ErrUnreachable)

// reader is a shell that only looks.
type reader struct{ m *machine }

func (o *observation) Shell(id string, _ clusterfile.Host) observe.Shell {
	return reader{o.world.Hosts[id]}
}

func (r reader) Connect(context.Context) error {
	switch {
	case r.m.Off || r.m.Deaf:
		return errNoAnswer
	case r.m.Locked:
		return errors.New("login refused")
	}
	return nil
}

func (r reader) Peer() netip.Addr { return r.m.IP }

func (r reader) Read(_ context.Context, script string, args ...string) ([]byte, error) {
	if script == "reboot" {
		return []byte(r.m.lookAtBoot(args)), nil
	}
	if script != "probe" {
		return nil, errors.New("an observer ran " + script)
	}
	return r.m.probe(args[0], args[3:]), nil
}

func (r reader) Fetch(_ context.Context, paths ...string) (map[string][]byte, error) {
	files := map[string][]byte{}
	for _, path := range paths {
		if !r.m.has(path) {
			return nil, errors.New(path + " is missing")
		}
		files[path] = []byte(r.m.Files[path])
	}
	return files, nil
}

// tunnel is etcd and the API, as seen through some masters and with one CA.
type tunnel struct {
	w       *world
	ca      string
	masters []*machine
}

func (o *observation) Open(authority *pki.Authority) (observe.Cluster, error) {
	if authority.Expired() {
		_, err := gateway.New(authority)
		return nil, err
	}
	return &tunnel{w: o.world, ca: string(authority.CACert())}, nil
}

func (t *tunnel) Add(m observe.Master) { t.masters = append(t.masters, t.w.Hosts[m.ID]) }

func (t *tunnel) IsReady(_ context.Context, m observe.Master) bool {
	return t.w.accepts(t.ca) && t.w.serves(t.w.Hosts[m.ID])
}

func (t *tunnel) List(ctx context.Context) (quorum.Members, error) { return t.Members(ctx) }

func (t *tunnel) Members(context.Context) (quorum.Members, error) {
	if !t.w.accepts(t.ca) || !slices.ContainsFunc(t.masters, t.w.healthy) {
		return nil, errNoQuorum
	}
	return t.w.reported(), nil
}

var errNoQuorum = errors.New("etcd has no quorum")

func (t *tunnel) Read(ctx context.Context, ready []observe.Master, read func(context.Context) error) ([]netip.Addr, error) {
	if len(ready) == 0 {
		return nil, errors.New("no API server is ready")
	}
	return nil, read(ctx)
}

func (t *tunnel) Nodes(context.Context) (map[string]snapshot.Node, error) {
	return maps.Clone(t.w.Nodes), nil
}
func (t *tunnel) Published(context.Context) ([]netip.Addr, error) { return t.w.Published, nil }
func (t *tunnel) Addons(context.Context) ([]record.Addon, error) {
	return slices.Clone(t.w.Addons), nil
}

func (t *tunnel) Losses(_ context.Context, node, _ string) ([]snapshot.Loss, error) {
	return t.w.Losses[node], nil
}

func (t *tunnel) Missing(context.Context) (map[string][]string, error) {
	if t.w.Bootstrapped {
		return nil, nil
	}
	return map[string][]string{string(render.StoredComponent): {kube.KubeadmConfig}, string(render.DNSComponent): {"deployment/coredns"}}, nil
}

func (d directed) Assume(files []render.File) error { return d.Observer.Assume(files) }

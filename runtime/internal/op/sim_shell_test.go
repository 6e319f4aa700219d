package op_test

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/pkg/remote"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/bundle"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/step"
)

type hosts struct{ *run }

func (h hosts) Shell(id string) step.Shell { return shell{reader{h.Hosts[id]}, h.run} }

func (hosts) Lost(err error) bool                                            { return errors.Is(err, remote.ErrUnreachable) }
func (hosts) Unreachable(err error) bool                                     { return errors.Is(err, remote.ErrUnreachable) }
func (h hosts) WatchExits(plan.Node) step.Exits                              { return h }
func (hosts) Looping(context.Context, ...render.Program) render.Program      { return "" }
func (hosts) LastLines(context.Context, plan.Node, ...render.Program) string { return "" }

// shell stands in for the scripts of templates/scripts, with their effects in the same order.
type shell struct {
	reader
	r *run
}

func (s shell) Relocked(ctx context.Context) error { return s.Connect(ctx) }

func (s shell) DialContext(context.Context, string, string) (net.Conn, error) {
	conn, _ := net.Pipe()
	return conn, nil
}

func (s shell) Fetch(ctx context.Context, paths ...string) (files map[string][]byte, err error) {
	return files, s.r.look(ctx, func() error { files, err = s.reader.Fetch(ctx, paths...); return err })
}

func (s shell) Read(ctx context.Context, script string, args ...string) ([]byte, error) {
	var out bytes.Buffer
	err := s.Stream(ctx, script, nil, &out, args...)
	return out.Bytes(), err
}

func (s shell) Stream(ctx context.Context, script string, _ io.Reader, stdout io.Writer, args ...string) error {
	var out string
	err := s.r.look(ctx, func() error {
		switch script + " " + args[0] {
		case "update look":
			out = s.look()
		case "free-space /var/lib/etcd":
			out = freeSpace
		case "reboot look", "command follow":
			out = s.readTurn(script, args)
		case "pod-tokens /var/lib/kubelet":
			out = s.podTokens()
		case "update journal":
			out = s.journal()
		case "registry-blobs " + dataDir + "/registry", "registry-large " + dataDir + "/registry":
		case "registry-export " + dataDir + "/registry":
			var archive bytes.Buffer
			entries := tar.NewWriter(&archive)
			must(0, errors.Join(bundle.AddEntry(entries, "held.json", int64(len(s.m.Files[heldList])), strings.NewReader(s.m.Files[heldList])), entries.Close()))
			out = archive.String()
		default:
			s.r.never(ctx, true, "the world has no script "+script)
		}
		return s.Connect(ctx)
	})
	if err == nil {
		_, err = io.WriteString(stdout, out)
	}
	return err
}

func (s shell) Upload(ctx context.Context, _ step.Progress, files ...step.Upload) error {
	return s.r.change(ctx, func() (effects, error) {
		s.admit(ctx, "upload", nil)
		if !strings.HasSuffix(files[0].Path, "/etcd.db") {
			return nil, nil
		}
		return effects{func() { s.m.Snapshot = string(must(io.ReadAll(must(files[0].Open())))) }}, nil
	})
}

func (s shell) Change(ctx context.Context, script string, stdin io.Reader, args ...string) error {
	return s.ChangeTelling(ctx, script, stdin, io.Discard, args...)
}

func (s shell) ChangeTelling(ctx context.Context, script string, stdin io.Reader, stdout io.Writer, args ...string) (err error) {
	c := call{shell: s, ctx: ctx, args: args, stdout: stdout}
	if stdin != nil {
		if c.stdin, err = io.ReadAll(stdin); err != nil {
			return err
		}
	}
	return c.run(script)
}

func (s shell) Send(ctx context.Context, script string, files []render.File, args ...string) error {
	return call{shell: s, ctx: ctx, args: args, files: files}.run(script)
}

// admit notes the harm of changing a host that is not the run's to change.
func (s shell) admit(ctx context.Context, script string, files []render.File) {
	own, claims := s.m.record(), script == "write" && len(files) > 0 && files[0].Path == record.HostPath
	s.r.never(ctx, s.Connect(ctx) != nil, "the host was not observed")
	s.r.never(ctx, own == nil && script != "inherit" && (!claims || s.m.has(render.KubeletConf)), "the host is not ours")
	s.r.never(ctx, own != nil && own.Cluster.Name != "prod", "the host is another cluster's")
	onlyRecord := script == "write" && len(files) == 1 && files[0].Path == record.ClusterPath
	s.r.never(ctx, s.r.isCanary() && !slices.Contains(s.r.targets, s.m.Hostname) && !onlyRecord, "the host was not chosen")
	hook, _ := stepIn(ctx).Action.(step.RunHook)
	s.r.never(ctx, s.m.Stamps["wiping"] != "" && script != "wipe" && script != "firewall" && hook.Hook.When != clusterfile.AfterRemove, "the host is half wiped")
}

// call is one run of a script.
type call struct {
	shell
	ctx    context.Context
	args   []string
	files  []render.File
	stdin  []byte
	stdout io.Writer
}

func (c call) never(happens bool, what string) { c.r.never(c.ctx, happens, what) }

func (c call) run(script string) error {
	return c.r.change(c.ctx, func() (effects, error) {
		c.admit(c.ctx, script, c.files)
		do, known := map[string]func() effects{
			"write": c.write, "unpack": c.unpack, "configure": c.configure, "import": c.importImages, "start-master": c.startMaster,
			"join-worker": c.joinWorker, "seal-etcd": c.seal, "etcd-client": c.etcdClient, "hook": c.hook, "registries": c.registries,
			"registry-fill": c.fillRegistry, "schedule": c.schedule, "wipe": c.wipe, "update": c.update, "restore": c.restore,
			"reattach": c.reattach, "bootstrap": c.bootstrap, "pod-network": c.podNetwork, "store": c.receive,
			"clear-policy-rules": c.clearPolicyRules,
			"firewall":           c.closeFirewall, "open-firewall": c.openFirewall,
			"reboot": c.reboot, "command": c.command, "inherit": c.inherit,
			"tried": func() effects { return effects{func() { delete(c.m.Stamps, "untried") }} },
			"stop-kubelet": func() effects {
				return effects{func() { delete(c.m.Stamps, "started"); c.m.stop("kubelet") }}
			},
			"wake-kubelet": func() effects { c.never(!c.r.serves(c.m), "kubelet would only back off again"); return nil },
			"rearm-hooks": func() effects {
				return effects{func() {
					maps.DeleteFunc(c.m.Stamps, func(name, _ string) bool { return strings.Contains(name, "before-remove") })
				}}
			},
		}[script]
		c.never(!known, "the world has no script "+script)
		if !known {
			return nil, nil
		}
		return do(), nil
	})
}

// values gives those of the arguments that read KIND:VALUE.
func (c call) values(kind string) (values []string) {
	for _, arg := range c.args {
		if value, is := strings.CutPrefix(arg, kind+":"); is {
			values = append(values, value)
		}
	}
	return values
}

// receive puts the files in place in order: the first two singly, since they are usually the records, and then the rest in halves.
func (c call) receive() (all effects) {
	for rest := c.files; len(rest) > 0; {
		size := 1
		if len(all) >= 2 {
			size = max(len(c.files)/2, 1)
		}
		some := rest[:min(size, len(rest))]
		rest, all = rest[len(some):], append(all, func() {
			for _, f := range some {
				c.place(f)
			}
		})
	}
	return all
}

// place lets a file in only if a wipe would find it.
func (c call) place(f render.File) {
	if strings.HasPrefix(f.Path, "/run/") {
		return
	}
	c.m.put(string(f.Data), f.Path)
	if own := c.m.record(); own != nil && !strings.HasPrefix(f.Path, "/etc/installer/") {
		below := func(dir string) bool { return strings.HasPrefix(f.Path, dir+"/") }
		c.never(!slices.Contains(own.Files, f.Path) && !slices.ContainsFunc(own.Contents, below), f.Path+" is not in the host's record")
	}
}

func (c call) stampAll(pairs []string, separator string) {
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, separator)
		c.m.Stamps[name] = value
	}
}

func (c call) write() effects {
	for _, f := range c.files {
		c.never(f.Path == caCert && c.m.Member != 0 && c.m.has(caCert) && !strings.Contains(string(f.Data), firstPEM(c.m.ca())), "a second CA, after etcd has run")
	}
	if gone := c.values("remove"); gone != nil {
		return append(effects{func() { c.m.remove(gone...) }}, c.receive()...)
	}
	if made := c.values("made"); made != nil {
		return append(c.receive(), func() { c.m.note(made...) })
	}
	return c.receive()
}

func (c call) unpack() effects {
	packages := slices.Collect(slices.Chunk(c.args[2:], 3))
	unpack := func(some [][]string) func() {
		return func() {
			for _, pkg := range some {
				c.m.put(pkg[1], artifacts.Package(pkg[0]).Paths()...)
				c.m.Stamps["package-"+pkg[0]] = pkg[1]
			}
		}
	}
	return effects{unpack(packages[:1]), unpack(packages[1:])}
}

func (c call) configure() effects {
	c.never(c.m.Stamps["package-containerd"] == "", "containerd is not installed")
	if c.args[0] == "--stop-kubelet" {
		return effects{func() { c.m.stop("kubelet") }, c.all(c.receive()), func() { c.stampAll(c.args[1:], "=") }}
	}
	return effects{c.all(c.receive()), func() {
		c.m.start("containerd")
		if !c.m.runs("kubelet") || slices.ContainsFunc(c.args, func(arg string) bool { return strings.HasPrefix(arg, "kubelet=") }) {
			c.m.start("kubelet")
		}
		if slices.ContainsFunc(c.args, func(arg string) bool { return strings.HasPrefix(arg, "renewal=") }) {
			c.never(!c.m.has(artifacts.VIP.Paths()...), "the timer has no program")
			c.m.start(render.RenewalTimer)
		}
		c.m.WrongSysctls = nil
		c.stampAll(c.args, "=")
	}}
}

// all makes one effect of several, where no state between them is of interest.
func (call) all(some effects) func() {
	return func() {
		for _, effect := range some {
			effect()
		}
	}
}

func (c call) importImages() effects {
	c.never(!c.m.runs("containerd"), "containerd does not run")
	refs := strings.Fields(string(c.stdin))
	return effects{func() { c.m.Images = lists.Union(c.m.Images, refs[:1]) }, func() { c.m.Images = lists.Union(c.m.Images, refs) }}
}

// beginStart is what starting a master and joining a worker begin with.
func (c call) beginStart() func() {
	m, node := c.m, stepIn(c.ctx).Node
	lacks := func(ref string) bool { return !slices.Contains(m.Images, ref) }
	c.never(m.Stamps["kubelet"] == "" || !m.runs("containerd") || slices.ContainsFunc(c.r.steps.Files.Images(node.Master), lacks), "the host is not prepared")
	c.r.needsFirewalls(c.ctx, m)
	c.never(m.record().Cluster != c.r.steps.Records.Cluster().Cluster, "its record names another CA")
	return func() {
		delete(m.Stamps, "started")
		delete(m.Stamps, "updating")
		delete(m.Stamps, "keys")
	}
}

func (c call) endStart() {
	c.m.note(c.values("made")...)
	c.stampAll(c.values("stamp"), "=")
	c.m.Stamps["untried"], c.m.Stamps["started"] = "yes", "yes"
	// Its pods get their tokens from any API server.
	for _, name := range masterNames {
		if api := c.r.host(name); c.r.Watched != nil && c.r.serves(api) {
			c.m.TokenKey = tokenKeys(api)[0]
		}
	}
}

func (c call) startMaster() effects {
	c.never(!c.m.has(render.SharedSecrets()...) || c.m.ca() != string(c.r.steps.Keys.CACert()), "the control plane would start without the CA")
	return effects{c.beginStart(), c.all(c.receive()), c.startEtcd, func() { c.makeControlPlane(); c.makeKubelet(); c.m.pruneDocuments() }, c.endStart}
}

func (c call) joinWorker() effects {
	m := c.m
	c.never(!c.r.Bootstrapped, "the cluster has no settings to join with")
	c.never(c.r.isCanary() && !c.r.storesSettings(), "it would get other settings than its stamps say")
	return effects{
		c.beginStart(),
		func() { m.stop("kubelet"); m.remove(render.KubeletConf, caCert, kubeletConfig); c.all(c.receive())() },
		func() {
			m.put(byKubeadm, render.KubeletConf)
			m.put(m.Files[render.VIPCAPath], caCert)
			c.makeKubelet()
		},
		c.endStart,
	}
}

func (c call) seal() effects {
	c.never(c.m.Member == 0, "its etcd could then never start")
	return effects{func() { c.m.setEtcd(c.m.etcdTag(), "existing", c.args[0]+"="+c.args[1]); c.m.note(render.EtcdManifest) }}
}

func (c call) bootstrap() effects {
	c.never(len(c.r.steps.Records.Cluster().Founders) == 0 && c.r.name != "restore", "a finished cluster would be bootstrapped again")
	return effects{func() { c.r.Bootstrapped = true }}
}

func (c call) podNetwork() effects {
	c.never(!c.r.Bootstrapped, "there is no kube-proxy yet")
	return effects{func() { c.all(c.receive())(); c.m.Stamps["pod-network"] = c.args[0] }}
}

func (c call) etcdClient() effects {
	if len(c.args) == 0 {
		return c.receive()
	}
	return slices.Concat(effects{func() { c.m.Stamps["stale-etcd-ca"] = "yes" }}, c.receive(), effects{c.trustEtcd, func() { delete(c.m.Stamps, "stale-etcd-ca") }})
}

func (c call) trustEtcd() { c.r.External.Trusted[c.m.Hostname] = c.m.Files[render.ExternalEtcdCA] }

func (c call) hook() effects {
	if c.m.Stamps[c.args[0]] == c.args[1] {
		return nil
	}
	return append(c.receive(), func() {
		c.m.remove("/etc/installer/hook")
		c.m.Stamps[c.args[0]] = c.args[1]
		c.r.Ran[c.m.Hostname] = append(slices.Clone(c.r.Ran[c.m.Hostname]), strings.TrimPrefix(c.args[3], "INSTALLER_HOOK="))
	})
}

func (c call) registries() effects {
	stamps := lists.Filter(c.args, func(arg string) bool { return !strings.HasPrefix(arg, "remove:") })
	return slices.Concat(effects{func() { c.m.remove(c.values("remove")...) }}, c.receive(), effects{func() { c.stampAll(stamps, ":") }})
}

func (c call) fillRegistry() effects {
	fill, adds := stepIn(c.ctx).Action.(step.FillRegistry)
	c.never(adds && c.m.held().Serial != fill.Held.Serial, "the replica would list images that it lacks")
	entries := tar.NewReader(bytes.NewReader(c.stdin))
	for must(entries.Next()).Name != "held.json" {
	}
	return effects{func() { c.m.put(string(must(io.ReadAll(entries))), heldList) }}
}

func (c call) endSchedule() { delete(c.m.Stamps, "backups"); c.m.stop(render.BackupTimer) }

func (c call) schedule() effects {
	if c.args[0] == "off" {
		return append(effects{func() { c.endSchedule(); c.m.remove(c.args[1:]...) }}, c.receive()...)
	}
	return slices.Concat(effects{c.endSchedule}, c.receive(), effects{func() { c.m.start(render.BackupTimer); c.m.Stamps["backups"] = c.args[1] }})
}

func (c call) wipe() effects {
	m, r, node := c.m, c.r, stepIn(c.ctx).Node
	if r.name != "reset" {
		member, inEtcd := r.Etcd.At(m.IP)
		c.never(inEtcd, fmt.Sprint("etcd still has its member ", member))
		named, listed := slices.Contains(r.targets, m.Hostname), strings.Contains(r.listed(), m.Hostname)
		was, _ := r.plan.Record.Member(node.ID)
		useless := node.Master || m.Stamps["wiping"] != "" || was.State != record.Active
		asked := r.name == "delete" && named || r.prune && !listed
		c.never(!asked && (!useless || r.name == "join" && !named), "nobody asked for it")
		c.never(r.External != nil && node.Master && !r.any(func(o *machine) bool { return o != m && r.serves(o) }), "no other master serves")
	}
	empty := func(dirs ...string) {
		maps.DeleteFunc(m.Files, func(path, _ string) bool {
			return slices.ContainsFunc(dirs, func(dir string) bool { return strings.HasPrefix(path, dir+"/") })
		})
	}
	all := effects{
		func() { m.Stamps["wiping"] = "yes" },
		func() { m.Pods, m.PolicyRules, m.Units, m.Images = false, false, map[string]string{}, nil },
		func() { m.remove(c.values("file")...); empty(c.values("contents")...); m.loseData() },
	}
	if c.values("record") != nil {
		return all
	}
	return append(all, func() {
		empty("/etc/installer")
		m.Stamps, m.Made, m.Kept, m.Broken = map[string]string{}, map[string]string{}, nil, false
	})
}

package op_test

import (
	"cmp"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/quorum"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/templates"
)

// look prints what "update.sh look" does. A program that exits has done so often by now.
func (s shell) look() string {
	m := s.m
	out := "kubelet ActiveState " + cmp.Or(m.Units["kubelet"], "inactive") + "\n"
	for _, pod := range []struct {
		name     render.Program
		manifest string
		runs     bool
	}{
		{render.Etcd, render.EtcdManifest, m.etcdRuns()},
		{render.APIServer, render.APIManifest, m.Pods && !m.apiCrashes()},
	} {
		if !m.has(pod.manifest) {
			continue
		}
		out += "pod " + string(pod.name) + "\n"
		if pod.runs {
			out += "container a running new\n"
			continue
		}
		for _, container := range strings.Fields("a b c d e") {
			out += "container " + container + " ended new\n"
		}
	}
	return out
}

func (s shell) journal() string {
	if s.m.Stamps["updating"] == "" {
		return ""
	}
	out := "open\n"
	if s.m.RestartPods {
		out += "restart-pods\n"
	}
	for _, path := range slices.Sorted(maps.Keys(s.m.Kept)) {
		out += "file " + path + "\n"
	}
	return out
}

// at finds a file, which may be a stamp.
func (m *machine) at(path string) (in map[string]string, key string) {
	if name, isStamp := strings.CutPrefix(path, stampDir); isStamp {
		return m.Stamps, name
	}
	return m.Files, path
}

func (m *machine) keep(path string) {
	if _, kept := m.Kept[path]; kept {
		return
	}
	m.Kept[path] = nil
	if in, key := m.at(path); in[key] != "" {
		m.Kept[path] = new(in[key])
	}
}

func (m *machine) putBack(path string) {
	in, key := m.at(path)
	delete(in, key)
	if m.Kept[path] != nil {
		in[key] = *m.Kept[path]
	}
}

func (m *machine) finishUpdate() {
	delete(m.Stamps, "updating")
	m.Kept, m.RestartPods = nil, false
	m.pruneDocuments()
}

func (c call) update() (all effects) {
	m := c.m
	switch c.args[0] {
	case "begin":
		return effects{func() {
			if m.Stamps["updating"] == "" {
				m.Kept, m.RestartPods = map[string]*string{}, false
			}
			for _, path := range append(c.values("file"), lists.Map(c.values("part"), func(name string) string { return stampDir + name })...) {
				m.keep(path)
			}
			m.RestartPods = m.RestartPods || c.values("pods") != nil
			m.Reloads = c.values("reload")
			c.all(c.receive())()
			m.Stamps["updating"] = c.values("way")[0]
			for _, name := range c.values("part") {
				m.Stamps[name] += " changing"
			}
		}}
	case "commit":
		return effects{func() { m.note(c.values("made")...); c.stampAll(c.values("stamp"), "=") }, m.finishUpdate}
	}
	for _, task := range c.args[3:] {
		name, value, _ := strings.Cut(task, ":")
		c.never(!strings.Contains(templates.Text("scripts/update.sh"), "\n\t"+name+")"), "update.sh has no task "+name)
		if effect := c.task(name, value); effect != nil {
			all = append(all, effect)
		}
	}
	return all
}

func when(wanted bool, effect func()) func() {
	if wanted {
		return effect
	}
	return nil
}

// task is nil for most of those about containers, which follow their manifests at once here.
func (c call) task(name, value string) func() {
	m := c.m
	return map[string]func(){
		"receive": c.all(c.receive()),
		"stamp":   func() { c.stampAll([]string{value}, "=") },
		"finish":  m.finishUpdate,
		"put-back": func() {
			m.putBack(value)
			c.never(value == render.EtcdManifest && m.etcdTag() != "" && artifacts.Minor(m.etcdTag()) < m.DataMinor, "the old etcd cannot read the data")
		},
		"remove":    func() { m.remove(value) },
		"stop-api":  func() { m.remove(render.APIManifest) },
		"start-api": func() { m.putBack(render.APIManifest); m.load(render.APIServer) },
		"point-signer": func() {
			c.pointSigner()
			c.r.CA, m.Expired = m.ca(), false
		},
		"reload": when(slices.Contains(m.Reloads, value), func() { m.load(render.Program(value)) }),
		"end":    when(c.r.Watched != nil, func() { m.load(render.Program(value)) }),
		"etcd-image": func() {
			m.setEtcd(artifacts.Tag(value), m.field(render.EtcdManifest, "state"), m.field(render.EtcdManifest, "members"))
		},
		"make-etcd":           func() { c.makeEtcd(); c.never(!m.sealed(), "its etcd could start empty") },
		"make-control-plane":  c.makeControlPlane,
		"make-master-kubelet": c.makeKubelet,
		"make-worker-kubelet": func() {
			c.never(!c.r.storesSettings(), "it would get other settings than its stamps say")
			m.put(byKubeadm, kubeletConfig)
		},
		"stop-kubelet":    func() { m.stop("kubelet") },
		"restart-kubelet": c.restartKubelet,
	}[name]
}

func (c call) restore() effects {
	m, r := c.m, c.r
	stop := func() {
		delete(m.Stamps, "started")
		c.endSchedule()
		m.stop("kubelet")
		m.remove(append(render.ControlPlane(), kubeletConfig)...)
	}
	switch c.args[0] {
	case "clear":
		return nil
	case "examine":
		must(io.WriteString(c.stdout, `{"revision": 7}`))
		if c.args[7] == "" && m.Stamps["seeded"] != c.args[5] {
			return effects{stop}
		}
		return nil
	}
	held, epoch := m.clusterRecord(), r.steps.Records.Cluster().Epoch
	c.never(r.healthy(m) && held != nil && held.Epoch == epoch && (c.args[0] != "seed" || m.Stamps["seeded"] == c.args[5]), "it is part of the restored cluster")
	if c.args[0] == "set-aside" {
		return effects{stop, m.loseData, c.all(c.receive())}
	}
	c.never(c.args[10] != strconv.Itoa(epoch*1_000_000-7), "revisions could repeat")
	return effects{stop, c.all(c.receive()), m.loseData, func() {
		r.Serial++
		r.Etcd, r.CA = quorum.Members{{ID: r.Serial, Name: m.Hostname, IP: m.IP, Started: true}}, m.ca()
		m.Member, m.Pods = r.Serial, false
		if c.args[7] != "" {
			r.stored = stored{}
			must(0, json.NewDecoder(strings.NewReader(m.Snapshot)).Decode(&r.stored))
		}
		m.put("# kubeadm replaces this.", render.EtcdManifest)
	}, func() { m.Stamps["seeded"] = c.args[5] }}
}

func (c call) reattach() effects {
	return effects{func() {
		if c.args[1] == "unknown" {
			c.m.remove(render.PodNetworkPath)
			c.m.start("kubelet")
		}
		c.m.Stamps["reattached"] = c.args[0]
	}}
}

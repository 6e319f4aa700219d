package adopt

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
)

const kubeadmVersion = "kubeadm.k8s.io/v1beta4"

// component is how one master's manifest differs from the one that kubeadm makes unasked.
type component struct {
	flags   flags
	volumes []volume
	envs    []corev1.EnvVar
}

func (c component) fields() table {
	return table{"extraArgs": c.flags.arguments(), "extraVolumes": c.volumes, "extraEnvs": c.envs}
}

// describeControlPlane goes by the manifests, since kubeadm's ConfigMap knows nothing of edits by hand.
func describeControlPlane(d *draft) {
	config := table{
		"apiServer":         agreed(d, render.APIServer).fields(),
		"controllerManager": agreed(d, render.ControllerManager).fields(),
		"scheduler":         agreed(d, render.Scheduler).fields(),
	}
	if !d.spec.Etcd.External.Enabled() {
		local := agreed(d, render.Etcd).fields()
		delete(local, "extraVolumes")
		local["serverCertSANs"], local["peerCertSANs"] = furtherNames(d, "etcd/server"), furtherNames(d, "etcd/peer")
		config["etcd"] = table{"local": local}
	}
	d.documents = append(d.documents, document(kubeadmVersion, "ClusterConfiguration", config)...)
}

// agreed refuses masters that differ, since one Clusterfile makes them all.
func agreed(d *draft, program render.Program) component {
	masters := d.masters()
	first := readComponent(d, masters[0], program)
	for _, h := range masters[1:] {
		own := readComponent(d, h, program)
		differs := own.flags.unlike(first.flags)
		if !slices.Equal(own.volumes, first.volumes) {
			differs = append(differs, "its volumes")
		}
		if !reflect.DeepEqual(own.envs, first.envs) {
			differs = append(differs, "its environment")
		}
		if len(differs) > 0 {
			d.refuse(refusal.Settings.On(h.Label(), "its %s differs from that of %s in %s, and one of them would be lost", program, masters[0].Name(), lists.Join(differs)).
				Fix("make %s the same on every master", manifestPath(program)))
		}
	}
	if len(first.flags) > 0 {
		d.found("%s: --%s", program, strings.Join(slices.Sorted(maps.Keys(first.flags)), " --"))
	}
	warnOfOwnAddress(d, masters[0], program, first.flags)
	for _, v := range first.volumes {
		if !strings.HasSuffix(v.PathType, "OrCreate") && v.HostPath != "/etc/localtime" {
			d.warn("%s mounts %s, which a master that joins later must have too; a before-install hook can place it", program, v.HostPath)
		}
	}
	return first
}

func readComponent(d *draft, h *Host, program render.Program) component {
	m, err := h.manifest(manifestPath(program))
	if err != nil {
		d.refuse(refusal.Files.On(h.Label(), "%v", err))
		return component{flags: flags{}}
	}
	c := component{m.flags(), lists.Filter(m.volumes(), func(v volume) bool { return !v.isStock() && v.HostPath != "" }), m.container().Env}
	edits := m.edits(program)
	switch program {
	case render.Etcd:
		data := c.flags.take("data-dir")
		maps.DeleteFunc(c.flags, func(name string, _ []string) bool {
			return name == "name" || strings.HasPrefix(name, "initial-") && name != "initial-election-tick-advance"
		})
		for _, v := range lists.Filter(c.volumes, func(v volume) bool { return !v.holds(data) }) {
			edits = append(edits, "the volume "+v.Name)
		}
		c.volumes = nil
	case render.APIServer:
		c.keepAuditLogs()
		c.dropFiles(slices.Concat(etcdClientFlags(), []string{"etcd-servers", auditFlag, encryptionFlag}), h.Files[h.named(encryptionFlag)])
	case render.ControllerManager:
		// With no pod subnet in its settings, kubeadm leaves the addresses to the pod network.
		if c.flags["allocate-node-cidrs"] == nil {
			c.flags["allocate-node-cidrs"] = []string{"false"}
		}
	}
	edits = append(edits, c.flags.subtract(stockOf(program, h.ip(), d.name, d.spec.Network))...)
	if len(edits) > 0 {
		d.refuse(refusal.Settings.On(h.Label(), "%s has edits that a Clusterfile cannot say, and which would be lost: %s", manifestPath(program), lists.Join(edits)).
			Fix("make those as kubeadm writes them; flags, hostPath volumes and the environment carry over"))
	}
	return c
}

// keepAuditLogs keeps the installer's limits from deleting the old logs of a site that has set none.
func (c *component) keepAuditLogs() {
	if file := c.flags.last("audit-log-path"); file == "" || file == "-" {
		return
	}
	for _, limit := range []string{"audit-log-maxage", "audit-log-maxbackup"} {
		if c.flags[limit] == nil {
			c.flags[limit] = []string{"0"}
		}
	}
}

var pluginSocket = regexp.MustCompile(`unix://(/[^\s"',}]+)`)

// dropFiles removes flags whose files the installer brings from now on, and the volumes that served only those.
func (c *component) dropFiles(names []string, encryption []byte) {
	files := lists.Map(names, c.flags.take)
	others := slices.Concat(slices.Collect(maps.Values(c.flags))...)
	for _, socket := range pluginSocket.FindAllSubmatch(encryption, -1) {
		others = append(others, string(socket[1]))
	}
	c.volumes = lists.Filter(c.volumes, func(v volume) bool {
		// A folder that the pod can write to may have further uses.
		only := v.ReadOnly || slices.Contains(files, v.MountPath)
		return !only || !slices.ContainsFunc(files, v.holds) || slices.ContainsFunc(others, v.holds)
	})
}

// subtract leaves the flags that extraArgs must name, and describes those that it cannot.
func (f flags) subtract(s stock) (edits []string) {
	for _, name := range slices.Sorted(maps.Keys(s.fixed)) {
		if !slices.Contains(f[name], s.fixed[name]) {
			edits = append(edits, "--"+name+" is not "+s.fixed[name])
			delete(f, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.usual)) {
		if f[name] == nil {
			edits = append(edits, "--"+name+" was removed")
		}
	}
	for _, given := range []map[string]string{s.fixed, s.usual, s.passing} {
		maps.DeleteFunc(f, func(name string, values []string) bool {
			value, known := given[name]
			return known && slices.Equal(values, []string{value})
		})
	}
	return edits
}

package plan

import (
	"slices"

	"github.com/installer/installer/runtime/internal/render"
)

// Change is what an Update step does besides its Packages and Groups. It is put back if the host does not come back.
type Change struct {
	// Parts are made again from the settings.
	Parts []render.Part
	// EtcdTag is etcd's image afterwards. With no parts, nothing else about etcd changes.
	EtcdTag string
	// OneWay says that the old etcd cannot read the data once the new one has run.
	OneWay bool
	// Renews says that the certificates of what restarts are renewed on the way.
	Renews bool
	// RestartsPods says that kubelet changes its minor. A static pod's UID is a hash of kubelet's own type for pods,
	// which grows with each minor, so the new kubelet replaces them all.
	RestartsPods bool
	// Last says that no master has the old control plane after this one.
	Last bool
	// Unpin are the images of earlier releases, which kubelet may then collect.
	Unpin []string
	// Repairs says that the step puts back what was damaged. On a master it restarts kubelet, which ends any back-off.
	Repairs bool
	// Down says that the master did not serve beforehand, so that its old files cannot be expected to.
	Down bool
	// Files are keys, certificates and kubeconfigs to write anew. In NoteFiles, they are the files to note.
	Files []string
	// Hooks run first.
	Hooks []Hook
	// Reloads restart, since they read a file that changes. Watches restart if theirs turns out to.
	Reloads []render.Program
	Watches []Watch
}

// Watch is a file on a master that a program reads as it starts.
type Watch struct {
	Program render.Program
	Path    string
}

// StopsEtcd says whether a step on a master takes its etcd away for a while.
func (s Step) StopsEtcd() bool {
	return s.EtcdTag != "" || s.RestartsPods || slices.Contains(s.Reloads, render.Etcd) || s.Action == StartMaster
}

// runsScript says whether the step runs a hook's script, which may do anything.
func (s Step) runsScript() bool {
	return slices.ContainsFunc(s.Hooks, func(k Hook) bool { return k.Script != "" })
}

func (s Step) stopsAPI() bool {
	return s.StopsEtcd() || slices.Contains(s.Parts, render.ControlPlanePart) || slices.Contains(s.Reloads, render.APIServer)
}

// RestartsKubelet says whether an Update step does.
func (s Step) RestartsKubelet() bool {
	return s.Repairs || slices.Contains(s.Parts, render.KubeletPart) || slices.Contains(s.Groups, render.Kubelet) || slices.Contains(s.Groups, render.Containerd)
}

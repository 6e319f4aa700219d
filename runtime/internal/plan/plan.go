// Package plan turns a file, a snapshot and an intent into a plan or a refusal. It does no I/O.
package plan

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/registry"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// Verb is what the operator asked for.
type Verb string

// The verbs.
const (
	Apply  Verb = "apply"
	Join   Verb = "join"
	Delete Verb = "delete"
	Reset  Verb = "reset"
	Push   Verb = "push"
	Renew  Verb = "certs renew"
	// Status is never planned. It reads what Apply does, and plans that.
	Status Verb = "status"
)

// Intent is a verb with its flags.
type Intent struct {
	Verb Verb
	// Targets are the IDs of the hosts to join or delete.
	Targets []string
	Prune   bool
	// Force removes hosts that cannot be reached, and pods that have no controller.
	Force          bool
	DeleteEmptyDir bool
	// MaxUnavailable is how many workers are updated at once.
	MaxUnavailable int
	Site           *Site
	// EtcdClient has the SHA-256 of each file for an external etcd, by path. Without it, masters keep those that they have.
	EtcdClient map[string]string

	// BackupPath is where a backup goes, and Source what a restore starts from.
	BackupPath string
	Source     Source
}

// Plan is stages in order, lanes side by side within a stage, and steps in order within a lane.
// A failed step ends its lane and whatever needs it; the other lanes finish, and later stages do not start.
type Plan struct {
	Stages []Stage
	// Warnings are worth knowing. Problems are what the plan leaves undone, so that the run cannot succeed.
	Warnings, Problems []string
	// Removes holds the IDs of the hosts that are to leave the cluster, and Unlisted of those that stay outside the file.
	Removes, Unlisted []string

	// Settings is what hosts are installed with: the live settings, and every host that is or will be a member.
	Settings *clusterfile.Cluster
	// Earlier, if set, is what the record keeps in place of Settings until the masters have taken them. Diff is the difference.
	Earlier *clusterfile.Cluster
	Diff    []string
	// Again says that there is more to do, which can be planned only after this.
	Again bool
	// Record is the cluster's record as the plan begins.
	Record record.Cluster
	// Via are the masters through which the API and etcd are reached at first, the best first.
	Via []Node
	// Keepers are the masters that hold the record and can be reached.
	Keepers []Node
}

// Stage is a barrier: the next begins when all its lanes have succeeded.
type Stage struct {
	Title string
	Lanes []Lane
}

// Lane is the work on one host, or on the cluster as a whole.
type Lane struct {
	Name  string
	Steps []Step
}

// Node is a host with its identity in the cluster settled. One that could not be probed has only ID, Name, IPs and Master.
type Node struct {
	render.Node
	ID   string
	Arch artifacts.Arch
	// HasZstd says that the host can unpack zstd.
	HasZstd bool
	// Record is the host's record, as it is or will be.
	Record record.Host
	// NoSuperAdmin says that a master's super-admin.conf was taken away, and must not come back.
	NoSuperAdmin bool
}

// Label names the node for people.
func (n Node) Label() string { return snapshot.Label(n.Name, n.ID) }

// Ref names a step of the same stage.
type Ref struct {
	Action Action
	Host   string
}

// Step is one piece of work. Running it twice does no harm. Each action uses only the fields that it names.
type Step struct {
	Action Action
	Node   Node
	// Needs must have succeeded before the step starts. After need only have ended.
	Needs, After []Ref
	// Disrupts says what the step removes or restarts. The operator is asked before such a plan runs.
	Disrupts string

	// Drift says what was found otherwise than it was left, and makes the step needed.
	Drift []string

	Packages []artifacts.Package // Download, Install, Update
	Images   []string            // Download, ImportImages
	Sandbox  string              // ImportImages: a further name for the pause image
	Groups   []render.GroupName  // Configure, Update
	Founders []record.Peer       // StartMaster, on a new cluster
	Seed     bool                // StartMaster: its etcd holds restored data, and is the only member
	Masters  []netip.Addr        // PublishMasters, JoinWorker, RepairVIP
	Members  []record.Member     // SaveRecord
	Marks    snapshot.Marks      // MarkNode
	Losses   []snapshot.Loss     // Drain, DeleteNode
	NoWait   bool                // Drain: no kubelet will confirm that pods have gone. Update, AwaitRestart: the node was not Ready
	Confirm  bool                // Wipe: a survivor must first confirm that the etcd member is gone
	Nodes    []Node              // Verify, CheckMasters
	Restart  bool                // SetEtcdClient: the API server must read the files anew. CheckMasters: its etcd may stop
	Keys     bool                // Claim: a master gets the shared keys
	Fresh    bool                // Claim: the host has no record yet
	Adopt    bool                // SaveRecord: from now on it holds Settings, not Earlier
	Change                       // Update, and RunHook on a host in use; UpdateCluster has one of Parts; SettleUpdate

	KeepRecord    bool            // Wipe: hooks are still to run
	Rejoins       bool            // Wipe: the host is installed again afterwards
	Hook          Hook            // RunHook
	From          Node            // CopyImages; SetRegistries, if the files are a master's and not the Clusterfile's
	Paths, Stale  []string        // SetRegistries: containerd's files to write, and the files to remove
	Serve         bool            // SetRegistries: the replica gets a new certificate and pod
	Stock         []registry.Item // FillRegistry: what to add
	Held          registry.Held   // FillRegistry: what is there
	Addon         record.Addon    // ApplyAddon, TrimAddon, RemoveAddon
	Objects, Keep []record.Object // TrimAddon, RemoveAddon: what to delete, unless it is to be kept

	Path string // BackUp: on this machine; SendSnapshot, RestoreEtcd: the snapshot's on the host
}

// Ref names the step.
func (s Step) Ref() Ref {
	if name := s.Hook.Name + s.Addon.Name + list(s.Parts); name != "" {
		return Ref{s.Action, s.Node.ID + "/" + name}
	}
	return Ref{s.Action, s.Node.ID}
}

func (s Step) needing(refs ...Ref) Step {
	s.Needs = slices.Concat(s.Needs, refs)
	return s
}

// Steps lists every step, stage by stage.
func (p *Plan) Steps() []Step {
	var steps []Step
	for _, stage := range p.Stages {
		for _, lane := range stage.Lanes {
			steps = append(steps, lane.Steps...)
		}
	}
	return steps
}

// Changes says whether the plan does more than look.
func (p *Plan) Changes() bool {
	return slices.ContainsFunc(p.Steps(), func(s Step) bool { return s.Action.Changes() })
}

// Disrupts says whether the plan removes or restarts anything.
func (p *Plan) Disrupts() bool {
	return slices.ContainsFunc(p.Steps(), func(s Step) bool { return s.Disrupts != "" })
}

// Refusal lists every reason why nothing may be done.
type Refusal []Reason

// Reason is a line that names a cause, and usually a second with the remedy. Check is its kind.
type Reason struct{ Check, Text string }

func (r Refusal) Error() string {
	lines := make([]string, len(r))
	for i, reason := range r {
		lines[i] = reason.Text
	}
	return strings.Join(lines, "\n")
}

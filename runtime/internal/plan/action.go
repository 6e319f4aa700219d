package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
)

// Action is a kind of step.
type Action string

// The actions. Their names appear in JSON plans and logs.
const (
	Download       Action = "download"
	CreatePKI      Action = "create-pki"
	Claim          Action = "claim"
	Install        Action = "install"
	Configure      Action = "configure"
	ImportImages   Action = "import-images"
	AddLearner     Action = "add-learner"
	StartMaster    Action = "start-master"
	ClaimEtcd      Action = "claim-etcd"
	SetEtcdClient  Action = "set-etcd-client"
	Promote        Action = "promote"
	SealEtcd       Action = "seal-etcd"
	NoteFiles      Action = "note-files"
	TryPod         Action = "try-pod"
	AwaitMaster    Action = "await-master"
	WakeKubelet    Action = "wake-kubelet"
	Bootstrap      Action = "bootstrap"
	PublishMasters Action = "publish-masters"
	SaveRecord     Action = "save-record"
	JoinWorker     Action = "join-worker"
	MarkNode       Action = "mark-node"
	PodNetwork     Action = "pod-network"
	AwaitNode      Action = "await-node"
	RepairVIP      Action = "repair-vip"
	RenewHost      Action = "renew-certificates"
	AwaitRestart   Action = "await-restart"
	CheckMasters   Action = "check-masters"
	Update         Action = "update"
	SettleUpdate   Action = "settle-update"
	UpdateCluster  Action = "update-cluster"
	SpreadDNS      Action = "spread-dns"
	Verify         Action = "verify"
	KeepQuorum     Action = "keep-quorum"
	SnapshotEtcd   Action = "snapshot-etcd"
	Drain          Action = "drain"
	MoveLeader     Action = "move-leader"
	RemoveMember   Action = "remove-member"
	Wipe           Action = "wipe"
	DeleteNode     Action = "delete-node"
	Unclaim        Action = "unclaim"
	RunHook        Action = "hook"
	RearmHooks     Action = "rearm-hooks"
	SetRegistries  Action = "set-registries"
	CopyImages     Action = "copy-images"
	FillRegistry   Action = "fill-registry"
	ApplyAddon     Action = "apply-addon"
	TrimAddon      Action = "trim-addon"
	RemoveAddon    Action = "remove-addon"
)

// Changes says whether the action alters a host or the cluster.
func (a Action) Changes() bool {
	switch a {
	case Download, AwaitMaster, AwaitNode, Verify, KeepQuorum, AwaitRestart, CheckMasters, AwaitKubelet:
		return false
	}
	return true
}

// Bounded says whether the action counts against --concurrency. One that waits for other hosts must not.
func (a Action) Bounded() bool {
	switch a {
	case Claim, Install, Configure, ImportImages, StartMaster, JoinWorker, RepairVIP, RenewHost, Update, Wipe,
		Schedule, Unschedule, SendSnapshot, RestoreEtcd, SetAside, Reattach,
		Unclaim, SetEtcdClient, RunHook, SetRegistries, CopyImages, FillRegistry, SealEtcd, NoteFiles:
		return true
	}
	return false
}

// Bounded is that of its action, but for the repair of a master that is down, which may wait for the others' repairs.
func (s Step) Bounded() bool { return s.Action.Bounded() && !s.Down }

// String says what the step does.
func (s Step) String() string {
	switch s.Action {
	case Download:
		return fmt.Sprintf("fetch %d programs and %d images for %s", len(s.Packages), len(s.Images), s.Node.Arch)
	case CreatePKI:
		return "make the CAs and keys"
	case Claim:
		return "record the host as " + s.Node.Name
	case Install:
		return "install " + list(s.Packages)
	case Configure:
		return "configure " + list(s.Groups)
	case ImportImages:
		if len(s.Images) == 1 {
			return "import " + s.Images[0]
		}
		return fmt.Sprintf("import %d images", len(s.Images))
	case AddLearner:
		return "add to etcd as a learner"
	case StartMaster:
		return "start the control plane"
	case ClaimEtcd:
		return "mark its prefix in the external etcd as the cluster's"
	case SetEtcdClient:
		return "renew the files for the external etcd"
	case Promote:
		return "promote to an etcd voter"
	case SealEtcd:
		return "keep etcd from starting without its data"
	case NoteFiles:
		return fmt.Sprintf("note the content of %d files", len(s.Files))
	case TryPod:
		return "start a pod, and reach DNS from it"
	case AwaitMaster:
		return "wait for the API server"
	case WakeKubelet:
		return "restart kubelet, now that it has an API"
	case Bootstrap:
		return "store kubeadm's settings and the add-ons"
	case PublishMasters:
		return "point the VIP at " + list(s.Masters)
	case SaveRecord:
		if len(s.Members) == 1 && s.Members[0].State != record.Active {
			return fmt.Sprintf("record %s as %s", s.Members[0].Name, s.Members[0].State)
		}
		return "save the cluster's record"
	case JoinWorker:
		return "join through the VIP"
	case MarkNode:
		return "set labels and taints"
	case PodNetwork:
		return "connect the pod network"
	case AwaitNode:
		return "wait until the node is ready"
	case RepairVIP:
		return "give the VIP the live masters"
	case RenewHost:
		return "renew the certificates"
	case AwaitRestart:
		return "wait until it works again"
	case CheckMasters:
		return "check the other masters"
	case Update:
		text := s.updateText()
		for _, hook := range s.Hooks {
			text += ", running the hook " + hook.Name
		}
		return text
	case SettleUpdate:
		return "settle the interrupted update"
	case UpdateCluster:
		if s.Parts[0] == render.StoredPart {
			return "store kubeadm's and kubelet's settings"
		}
		return "update " + list(s.Parts)
	case SpreadDNS:
		return "keep DNS on two nodes"
	case Verify:
		return "check the control plane, nodes and pod network"
	case KeepQuorum:
		return "check that etcd keeps quorum"
	case SnapshotEtcd:
		return "save an etcd snapshot"
	case Drain:
		return "drain the node"
	case MoveLeader:
		return "move etcd's leader away"
	case RemoveMember:
		return "remove the etcd member of " + s.Node.Name
	case Wipe:
		return "wipe what the installer put there"
	case DeleteNode:
		return "delete the Node"
	case Unclaim:
		return "remove the host's record"
	case RunHook:
		text := fmt.Sprintf("run the %s hook %s", s.Hook.When, s.Hook.Name)
		for _, f := range s.Hook.Files {
			text += ", placing " + f.Target
		}
		return text
	case RearmHooks:
		return "forget that its removal had begun"
	case SetRegistries:
		if s.Serve {
			return "set up registries and the local registry"
		}
		return "set up registries"
	case CopyImages:
		return "copy the registry's images from " + s.From.Name
	case FillRegistry:
		if len(s.Stock) == 1 {
			return "add " + s.Stock[0].Ref + " to the registry"
		}
		return fmt.Sprintf("add %d images to the registry", len(s.Stock))
	case ApplyAddon:
		if s.Repairs {
			return "repair the add-on " + s.Addon.Name
		}
		if s.Addon.Digest != "" {
			return "update the add-on " + s.Addon.Name
		}
		return "install the add-on " + s.Addon.Name
	case TrimAddon:
		return "prune the add-on " + s.Addon.Name
	case RemoveAddon:
		return "remove the add-on " + s.Addon.Name
	}
	return s.recoveryText()
}

func (s Step) updateText() string {
	verb := "reconfigure "
	if s.Renews {
		verb = "upgrade "
	}
	switch {
	case s.Repairs:
		return "repair the master"
	case s.EtcdTag != "":
		return "run etcd " + s.EtcdTag
	case slices.Contains(s.Parts, render.ControlPlanePart):
		return verb + "the control plane"
	case slices.Contains(s.Parts, render.KubeletPart):
		return verb + list(union(s.Groups, []render.GroupName{render.Kubelet}))
	}
	return verb + list(s.Groups)
}

func list[T any](items []T) string {
	words := make([]string, len(items))
	for i, item := range items {
		words[i] = fmt.Sprint(item)
	}
	return strings.Join(words, ", ")
}

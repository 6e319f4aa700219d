package step

import (
	"context"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/backup"
	"github.com/installer/installer/runtime/internal/bundle"
	"github.com/installer/installer/runtime/internal/content"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/quorum"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/registry"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// World is all that the steps of one plan reach. Package live has the real one.
type World struct {
	// Name is the cluster's.
	Name string
	// Files renders the plan's settings. It is nil in a reset, which has none.
	Files   *render.Cluster
	Records *Records
	Hosts   Hosts
	Logs    Logs
	// Access is empty for a new cluster until CreatePKI, which every step that uses it needs, has called NewAccess.
	Access
	NewAccess func() (Access, error)
	Keyring   Keyring

	Artifacts Artifacts
	Site      Site
	// Logins are the registries' CAs and passwords.
	Logins render.Credentials
	// External is used only if etcd is. EtcdClient is what an API server logs in to it with, and is otherwise empty.
	External   ExternalEtcd
	EtcdClient []render.File
	Backups    *Backups
	// Note tells the operator something that should stay on the screen.
	Note     func(string)
	Commands Commands

	// Imports has the images that the plan brings each host, by its ID.
	Imports map[string][]string

	// noCrictl has the architectures for which its download has failed.
	noCrictl sync.Map
}

// Access is what the cluster's keys open.
type Access struct {
	Keys     Keys
	Masters  Masters
	Etcd     Etcd
	Nodes    Nodes
	System   System
	Addons   Addons
	Health   Health
	Trust    Trust
	Admins   Admins
	Floating Floating
}

// Hosts are the machines, by ID.
type Hosts interface {
	Shell(id string) Shell
	// Lost says whether err may be gone on another try: the connection, or the lock with it, was lost.
	Lost(err error) bool
	Unreachable(err error) bool
}

// Shell runs the scripts of templates/scripts on one host.
type Shell interface {
	// Read and Stream run a script that changes nothing.
	Read(ctx context.Context, script string, args ...string) ([]byte, error)
	Stream(ctx context.Context, script string, stdin io.Reader, stdout io.Writer, args ...string) error
	Fetch(ctx context.Context, paths ...string) (map[string][]byte, error)
	// Change, ChangeTelling and Send run one that does, under this run's lock. Send's receives files.
	Change(ctx context.Context, script string, stdin io.Reader, args ...string) error
	ChangeTelling(ctx context.Context, script string, stdin io.Reader, stdout io.Writer, args ...string) error
	Send(ctx context.Context, script string, files []render.File, args ...string) error
	Upload(ctx context.Context, progress Progress, files ...Upload) error
	DialContext(ctx context.Context, network, address string) (net.Conn, error)
	// Relocked returns nil if the host answers and this run may change it.
	Relocked(ctx context.Context) error
	// ExpectReboot leaves the dialling of the host to the caller, until that calls back.
	ExpectReboot() (back func())
	// ForgetRefusals lets a login that was refused be tried again.
	ForgetRefusals()
}

// Upload is a secret file that is too large for a script's standard input. Only root can read it.
type Upload struct {
	Path string
	Size int64
	// SHA256, if set, is checked before the file takes its place.
	SHA256 string
	Open   func() (io.ReadCloser, error)
}

// Site brings hosts content that is no secret, from a host that has it or else from this machine.
type Site interface {
	Upload(ctx context.Context, n plan.Node, progress Progress, files ...content.File) error
	// Feed is Shell's Change, for a script that can be run again.
	Feed(ctx context.Context, n plan.Node, progress Progress, in content.Input, script string, args ...string) error
	// Prefetch begins to bring what a later Feed needs.
	Prefetch(n plan.Node, in content.Input)
}

// Logs tells how a host's programs fare.
type Logs interface {
	WatchExits(plan.Node) Exits
	LastLines(ctx context.Context, n plan.Node, programs ...render.Program) string
}

// Exits names the first of the programs that has kept exiting since the watch began, or none.
type Exits interface {
	Looping(ctx context.Context, programs ...render.Program) render.Program
}

// Keys are the CAs and keys that all masters share.
type Keys interface {
	Files() []render.File
	CACert() []byte
	FrontProxyCACert() []byte
	Fingerprint() string
	TokenKeyID() string
	Encryption() []byte
	BridgesTo(successor string) ([]byte, error)
	MasterFiles(pki.Master) ([]render.File, error)
	Serving(name string, ips []netip.Addr) (cert, key []byte, err error)
	Client(pki.Identity) (cert, key []byte, err error)
	Kubeconfig(cluster, server, tlsServerName string, id pki.Identity) ([]byte, error)
}

// Masters are those through which the installer reaches etcd and the API.
type Masters interface {
	// Add makes a master usable, after those that are, and Drop stops using one.
	Add(plan.Node)
	Drop(netip.Addr)
	Ready(context.Context, plan.Node) error
	// Presents returns nil once the master's API server shows this certificate.
	Presents(ctx context.Context, n plan.Node, certificate []byte) error
}

// Etcd is the masters' own etcd. Each change of members judges quorum from fresh evidence.
type Etcd interface {
	List(context.Context) (quorum.Members, error)
	Members(context.Context) (quorum.Members, error)
	AddLearner(context.Context, netip.Addr) error
	Promote(context.Context, netip.Addr) error
	MoveLeaderOff(context.Context, netip.Addr) error
	Remove(context.Context, netip.Addr) error
	ConfirmGone(context.Context, netip.Addr) error
	Defragment(context.Context, netip.Addr) error
	ClearNoSpace(ctx context.Context, via netip.Addr) error
	// Read gives use the data of a healthy member other than avoid.
	Read(ctx context.Context, avoid netip.Addr, use func(EtcdData) error) error
}

// EtcdData is one member's keys, and its snapshot.
type EtcdData interface {
	backup.Store
	Stream(ctx context.Context, use func(size int64, snapshot io.Reader) error) error
}

// ExternalEtcd is an etcd that the masters do not run.
type ExternalEtcd interface {
	// Claim marks the prefix as the cluster's if what is there admits it, and returns what was there. With adopts, data that has no owner is not counted.
	Claim(ctx context.Context, from Shell, url, prefix string, cluster record.Identity, adopts bool) (snapshot.EtcdContent, error)
	Data(from Shell, url string) backup.Store
}

// Nodes are the API's Node objects, and their pods.
type Nodes interface {
	Find(ctx context.Context, name string) (node snapshot.Node, registered bool, err error)
	Mark(ctx context.Context, name string, wanted snapshot.Marks, annotations map[string]string) error
	List(context.Context) (map[string]snapshot.Node, error)
	Cordon(ctx context.Context, name string) error
	Uncordon(ctx context.Context, name string) error
	BeginMaintenance(ctx context.Context, name string) error
	EndMaintenance(ctx context.Context, name string) error
	// HandOver moves one pod of each workload that has ready pods only on the leaving nodes, and names such a workload.
	HandOver(ctx context.Context, name string, leaving []string) (snapshot.Stranded, error)
	// Drain with noWait gives each pod a second, since no kubelet will confirm that it has gone.
	Drain(ctx context.Context, name string, noWait bool) error
	DeleteNode(ctx context.Context, name string) error
	DeleteOutdatedPods(ctx context.Context, name string) error
	DoubtReadiness(ctx context.Context, name string) error
	HasRoom(ctx context.Context, name string, reserved render.Reserved) error
	NodeReady(ctx context.Context, name string) error
	SystemPodsRun(ctx context.Context, name string, wanted []render.Program) error
	Heartbeat(ctx context.Context, name string) (string, error)
	ReportedSince(ctx context.Context, name string, since time.Time, ready bool) error
	RunTrialPod(ctx context.Context, name, image string) (types.UID, error)
	DeleteTrialPod(ctx context.Context, name string) error
}

// System is the cluster's own objects in the API.
type System interface {
	Apply(ctx context.Context, manifests []byte) error
	Publish(ctx context.Context, masters []netip.Addr) error
	RevokeTokens(ctx context.Context, description string) error
	// RollOut restarts the pods of a component, unless they were started for this sum, and waits for them.
	RollOut(ctx context.Context, component render.Component, sum string) error
	// KeepingEdits runs replace, in which kubeadm makes a component's workload anew, and puts back what users had changed in its pods.
	KeepingEdits(ctx context.Context, component render.Component, replace func() error) error
	// Fit makes the pods of kube-proxy or flannel suit the nodes that have the labels of traits.
	Fit(context.Context, render.Component) error
	DeletePolicyObjects(context.Context, []snapshot.PolicyObject) error
	EditReboots(context.Context, func(record.Reboots) record.Reboots) error
	QuickenDNS(context.Context) error
	SpreadDNS(ctx context.Context, moves *int) error
	DNSReady(context.Context) error
	Leader(ctx context.Context, lease string) (holder string, renewed time.Time, err error)
}

// Keyring changes the keys with which the run works.
type Keyring interface {
	// Add makes new keys in memory, and gives what tells them apart.
	Add(record.KeyKind) ([]string, error)
	// Follow gives what the keys open at the record's stage. While a CA that has expired still signs, that is only Keys.
	Follow(record.Keys) (Access, error)
	// RenewKubeconfig brings the operator's up to date.
	RenewKubeconfig(context.Context, record.Cluster) error
}

// Trust is what the API holds of the cluster's keys, or has made with them.
type Trust interface {
	// PublishCAs tells joining nodes and aggregated API servers to trust exactly these. RootCAReached is nil once new pods get the cluster's.
	PublishCAs(ctx context.Context, cluster, frontProxy []byte) error
	RootCAReached(ctx context.Context, cluster []byte) error
	// RestartPods restarts the managed workloads unless they were started for this sum. It waits for them, and names those that are
	// not the system's and did not come back.
	RestartPods(ctx context.Context, sum string, awaitDNS bool) (stuck []error, err error)
	RewriteSecrets(context.Context) error
}

// Admins are the admin kubeconfigs, by name.
type Admins interface {
	// Revoke deletes its binding. ShutOut is nil once the API gives its user no rights.
	Revoke(ctx context.Context, name string) error
	ShutOut(ctx context.Context, name string) error
	// ForgetOthers deletes the bindings of those that another CA issued.
	ForgetOthers(ctx context.Context, ca string) error
}

// Addons are the file's add-ons, by name, and their records in the cluster.
type Addons interface {
	Apply(ctx context.Context, name string) error
	Repair(ctx context.Context, name string) error
	// Remove uninstalls a chart, or else deletes the objects that are not to be kept.
	Remove(ctx context.Context, a record.Addon, objects, keep []record.Object) error
	Save(context.Context, record.Addon) error
	Forget(ctx context.Context, name string) error
}

// Health runs the health checks.
type Health interface {
	Await(ctx context.Context, nodes []plan.Node, limit time.Duration) error
	// AwaitFloating is apart, since no operation on the cluster may depend on that address.
	AwaitFloating(ctx context.Context, nodes []plan.Node, limit time.Duration) error
	PublicAddress(ctx context.Context, nodes []plan.Node) error
	RegistryPresents(ctx context.Context, master plan.Node, certificate []byte) error
	CanSpare(ctx context.Context, master plan.Node, others []plan.Node, stopsEtcd bool) error
	FromPod(ctx context.Context, n plan.Node, uid string) error
}

// Artifacts are programs and images, from the cache, a bundle or a download.
type Artifacts interface {
	// Package gives a program in the form that the host unpacks soonest, and the name of what unpacks it.
	Package(ctx context.Context, n plan.Node, pkg artifacts.Package) (packed content.Blob, unpacker string, err error)
	FetchImage(ctx context.Context, ref string, arch artifacts.Arch) error
	// PackageDigest and ImageDigest tell the content, wherever it came from.
	PackageDigest(ctx context.Context, pkg artifacts.Package, arch artifacts.Arch) (string, error)
	ImageDigest(ctx context.Context, ref string, arch artifacts.Arch) (string, error)
	// Archive gives images as containerd imports them.
	Archive(ctx context.Context, refs []string, arch artifacts.Arch) (content.Stream, error)
	// Describe and OpenBlob give an image as a registry stores it.
	Describe(context.Context, registry.Item) (bundle.Image, error)
	OpenBlob(bundle.Blob) (io.ReadCloser, error)
}

package clusterfile

// Registry says where hosts pull images from.
type Registry struct {
	Mirrors  []RegistryMirror   `json:"mirrors,omitempty" doc:"Servers that hosts ask before a registry itself."`
	External []ExternalRegistry `json:"external,omitempty" doc:"How hosts trust and log in to registries and mirrors."`
	Local    LocalRegistry      `json:"local,omitzero" doc:"A registry on every master, behind the VIP."`
}

// RegistryMirror names the servers that stand in for one registry.
type RegistryMirror struct {
	Registry string   `json:"registry" required:"true" check:"endpoint" doc:"The registry as images name it, such as docker.io."`
	URLs     []string `json:"urls" required:"true" check:"publicBase" doc:"The mirrors' base URLs, in the order to try them."`
}

// ExternalRegistry is a registry or mirror that needs a CA, a login or plain HTTP.
type ExternalRegistry struct {
	Address   string `json:"address" required:"true" check:"endpoint" doc:"host or host:port."`
	CA        string `json:"ca,omitempty" check:"file" doc:"A PEM file with the CA of its certificate."`
	PlainHTTP bool   `json:"plainHTTP,omitempty" doc:"It has no TLS."`
	Username  string `json:"username,omitempty" check:"login" doc:"The user to log in as."`
	Password  Secret `json:"password,omitzero" doc:"That user's password or token."`
}

// LocalRegistry is the registry that runs on every master.
type LocalRegistry struct {
	Enabled  bool     `json:"enabled,omitempty" doc:"Run it."`
	Username string   `json:"username,omitempty" check:"login" doc:"The user that it demands. Default: anyone may pull."`
	Password Secret   `json:"password,omitzero" doc:"That user's password."`
	Images   []string `json:"images,omitempty" check:"image" doc:"Further images for it and the bundle, which hosts pull when they need them."`
}

// Addon is software for the cluster: manifests or a Helm chart.
type Addon struct {
	Name       string   `json:"name" required:"true" check:"release" doc:"Names the add-on, and a chart's release."`
	Manifest   string   `json:"manifest,omitempty" check:"source" doc:"A YAML file, a folder of them, or a URL."`
	Chart      string   `json:"chart,omitempty" check:"chart" doc:"A chart's folder, archive, URL or oci:// reference."`
	Repository string   `json:"repository,omitempty" check:"repository" doc:"A chart in a Helm repository, as URL/NAME."`
	Version    string   `json:"version,omitempty" check:"chartVersion" doc:"The exact version of a chart from a repository or oci://."`
	Values     []string `json:"values,omitempty" check:"file" doc:"A chart's values files; later ones win."`
	Namespace  string   `json:"namespace,omitempty" check:"label" doc:"For the release, and for objects that name none. It is created if need be."`
	Images     []string `json:"images,omitempty" check:"image" doc:"Images that it needs and no pod of its manifests names."`
	PodNetwork bool     `json:"podNetwork,omitempty" doc:"It is the pod network; needs network.cni: none."`
	Timeout    Duration `json:"timeout,omitempty" doc:"Time to become ready. Default: 5m."`
}

// Hook places files and runs a script on hosts, as root.
type Hook struct {
	Name    string     `json:"name" required:"true" check:"label" doc:"Names the hook in plans."`
	When    HookTime   `json:"when" required:"true" enum:"before-install,after-install,before-remove,after-remove" doc:"When it runs."`
	Role    string     `json:"role,omitempty" enum:"master,node" doc:"The hosts that it runs on. Default: all."`
	Pool    string     `json:"pool,omitempty" check:"label" doc:"The pool whose hosts it runs on. Default: all."`
	Files   []HookFile `json:"files,omitempty" doc:"Files to place before the script runs."`
	Script  string     `json:"script,omitempty" check:"file" doc:"A script on this machine."`
	Timeout Duration   `json:"timeout,omitempty" doc:"Time for the script. Default: 10m."`
}

// HookTime is the moment in a host's life at which a hook runs.
type HookTime string

// The values of hooks[].when.
const (
	BeforeInstall HookTime = "before-install"
	AfterInstall  HookTime = "after-install"
	BeforeRemove  HookTime = "before-remove"
	AfterRemove   HookTime = "after-remove"
)

// HookFile is a file that a hook places. It is removed when its host leaves.
type HookFile struct {
	Source string `json:"source" required:"true" check:"file" doc:"A file on this machine."`
	Target string `json:"target" required:"true" check:"hostFile" doc:"Its absolute path on the host."`
	Mode   string `json:"mode,omitempty" check:"mode" doc:"Its permissions, in octal. Default: 0600."`
}

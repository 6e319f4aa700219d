// Package render makes the files that hosts get. It is pure: equal settings give equal bytes.
package render

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/netip"
	"strings"
	"sync"
	"text/template"
	"time"

	"github.com/installer/installer/internal/shell"
	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/templates"
)

// APIPort is the API's port, on masters and on the VIP.
const APIPort = 6443

// File is a file on a host.
type File struct {
	Path string
	Mode fs.FileMode
	Data []byte
}

// Node is what the files of one host depend on, besides the cluster's settings.
type Node struct {
	Name   string
	IPs    clusterfile.Addresses
	Master bool
	// Interface holds the first of IPs.
	Interface string
	// Networks are the subnets of IPs.
	Networks []netip.Prefix
	MTU      int
	Resolver string
	MaskSwap bool
	// MasksKubeadm says that the host may have kubeadm's package.
	MasksKubeadm bool
	Size         Size
	Traits       snapshot.Traits
	Taints       []clusterfile.Taint
	// Pool names the one whose settings it has, if any.
	Pool string
}

// IP is the node's address in the cluster's primary family.
func (n Node) IP() netip.Addr { return n.IPs[0] }

// Cluster renders the files of one cluster.
type Cluster struct {
	Name string
	Spec clusterfile.Spec
	// Release has the settings' versions over the defaults. Planning may choose others; no file or sum depends on those.
	Release   artifacts.Release
	Hardening Hardening
	// Pools has each by its name, and under the empty name what the hosts in no pool get.
	Pools     map[string]Pool
	Documents Documents

	settings   *clusterfile.Cluster
	flat       values
	components map[Program]component
	// workers has the groups of each kind of worker, once one has been rendered.
	workers *sync.Map
}

// New prepares to render a cluster's files.
func New(settings *clusterfile.Cluster) (*Cluster, error) {
	release, err := artifacts.ReleaseOf(settings.Spec.Kubernetes.Minor, settings.Spec.Kubernetes.Patch)
	if err != nil {
		return nil, err
	}
	kubelet, err := ReadKubeletSettings(settings, "")
	if err != nil {
		return nil, err
	}
	c := &Cluster{
		Name: settings.Metadata.Name, Spec: settings.Spec, Release: release.With(Pinned(settings.Spec.Versions)), settings: settings,
		workers: new(sync.Map),
	}
	if c.components, err = c.readComponents(); err != nil {
		return nil, err
	}
	if c.Documents, err = readDocuments(settings, c.components); err != nil {
		return nil, err
	}
	if c.Hardening, err = readHardening(c, kubelet); err != nil {
		return nil, err
	}
	if c.Pools, err = readPools(settings, c.Hardening); err != nil {
		return nil, err
	}
	c.flat, err = c.flatten()
	return c, err
}

// expand fills in a template. Templates and their data are both ours, so a failure is a bug.
func expand[T view | string | podNetwork](name string, data T) []byte {
	var out bytes.Buffer
	if err := parsed(name).Execute(&out, data); err != nil {
		panic(err)
	}
	return out.Bytes()
}

// parsedTemplates only spares work: the templates are embedded, and parsing them is a large part of planning.
var parsedTemplates sync.Map

func parsed(name string) *template.Template {
	t, known := parsedTemplates.Load(name)
	if !known {
		t, _ = parsedTemplates.LoadOrStore(name, template.Must(template.New(name).Funcs(quoting()).Parse(templates.Text(name))))
	}
	return t.(*template.Template)
}

// quoting is how every value enters a template, so that text stays text.
func quoting() template.FuncMap {
	return template.FuncMap{
		"quote": quote,
		"join":  strings.Join,
		"sh":    shell.Quote,
		"env": func(s string) string {
			return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`").Replace(s) + `"`
		},
		"list": func(items []string) string {
			quoted := make([]string, len(items))
			for i, item := range items {
				quoted[i] = quote(item)
			}
			return strings.Join(quoted, ", ")
		},
		"yesno":    func(b bool) string { return map[bool]string{true: "yes", false: "no"}[b] },
		"duration": func(d clusterfile.Duration) string { return time.Duration(d).String() },
	}
}

// quote gives a string that JSON, YAML and TOML all read back as s.
func quote(s string) string {
	data, _ := json.Marshal(s) // A string always marshals.
	return string(data)
}

func apiURL(ip netip.Addr) string {
	return fmt.Sprintf("https://%s", netip.AddrPortFrom(ip, APIPort))
}

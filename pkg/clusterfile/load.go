package clusterfile

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile/internal/controlplane"
	"github.com/installer/installer/pkg/clusterfile/internal/overlay"
	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

const (
	apiVersion  = "installer/v1"
	clusterKind = "Cluster"
)

// Load reads the Clusterfile at path. An invalid file gives Faults.
func Load(path string) (*Cluster, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the Clusterfile: %w", err)
	}
	defer f.Close()
	return Parse(f, path, filepath.Dir(path))
}

// Parse reads a native, sealer or sealos Clusterfile. name stands for it in messages, and relative paths
// start at dir. An invalid file gives Faults.
func Parse(r io.Reader, name, dir string) (*Cluster, error) {
	return read(r, name, &decoder{dir: dir, reviews: true})
}

// ParseStored is Parse for a file that a cluster or a backup holds. It lets pass the values that only Kubernetes itself
// would refuse, since a cluster whose install failed on one must still open, to be corrected or reset.
func ParseStored(r io.Reader, name, dir string) (*Cluster, error) {
	return read(r, name, &decoder{dir: dir})
}

func read(r io.Reader, name string, d *decoder) (*Cluster, error) {
	data, err := io.ReadAll(io.LimitReader(r, tree.MaxBytes+1))
	if err != nil {
		return nil, fmt.Errorf("cannot read the Clusterfile: %w", err)
	}
	if err := parseInto(d, data, name); err != nil {
		return nil, err
	}
	cluster := d.cluster // A copy lets the file's trees go.
	return &cluster, nil
}

func parse(data []byte, name, dir string) (*decoder, error) {
	d := &decoder{dir: dir}
	return d, parseInto(d, data, name)
}

func parseInto(d *decoder, data []byte, name string) error {
	d.at = map[any]*tree.Node{}
	if len(data) > tree.MaxBytes {
		d.Fault(nil, "the file is larger than the limit of 4 MiB; use ranges for hosts that share settings")
	} else if text, _, err := tree.DecodeText(data); err != nil {
		d.Fault(nil, "%v", err)
	} else if docs, ok := tree.Read(text, &d.Report); ok {
		d.documents(docs)
	}
	if len(d.Faults) > 0 {
		return faultsOf(name, d.Faults)
	}
	d.cluster.APIVersion, d.cluster.Kind = apiVersion, clusterKind
	d.cluster.overlays = d.controlPlane.Beside(d.overlays.Documents())
	d.cluster.Warnings = faultsOf(name, d.Warnings).lines()
	return nil
}

func (d *decoder) documents(docs []*tree.Node) {
	// A newer format may have other kinds and fields, so its version is the only fault to name.
	for _, doc := range docs {
		if version := doc.Get("apiVersion"); strings.HasPrefix(version.Value(), "installer/v") && version.Value() != apiVersion {
			d.Fault(version, "this installer reads only %s; use a newer installer for %s", apiVersion, tree.Clip(version.Value()))
			return
		}
	}
	var overlays, controlPlane, others []*tree.Node
	for _, doc := range docs {
		switch kind := doc.Get("kind"); {
		case kind.Value() == clusterKind && d.root != nil:
			d.Fault(kind, "there is already a Cluster on line %d; a file describes one cluster", d.root.Line)
		case kind.Value() == clusterKind:
			d.root = doc
		case slices.Contains(overlay.Kinds(), kind.Value()):
			overlays = append(overlays, doc)
		case slices.Contains(controlplane.Kinds(), kind.Value()):
			controlPlane = append(controlPlane, doc)
		default:
			others = append(others, doc)
		}
	}
	// A document with a missing or misspelt kind is still worth checking.
	if i := slices.IndexFunc(others, func(doc *tree.Node) bool { return doc.Get("apiVersion").Value() == apiVersion }); i >= 0 && d.root == nil {
		d.root = others[i]
		others = slices.Delete(others, i, i+1)
	}
	d.dialect = dialectOf(d.root)
	for _, doc := range others {
		d.otherDocument(doc)
	}
	if d.root == nil {
		d.Fault(nil, "the file has no document with kind: Cluster; `installer init` writes one")
		return
	}
	if d.dialect == native {
		d.object(d.root, reflect.ValueOf(&d.cluster).Elem())
	} else {
		d.importCluster()
	}
	d.overlays = overlay.Check(overlays, d.dialect != native, &d.Report)
	for _, l := range append(d.lifts, d.overlays.Lifts...) {
		d.lift(l)
	}
	if d.Full() {
		return
	}
	d.placeHosts()
	d.defaults()
	d.validate()
	checkOverlays(d)
	d.controlPlane = controlplane.Check(controlPlane, controlplane.Cluster{
		Overlays: d.overlays, DNSDomain: d.cluster.Spec.Network.DNSDomain, CIS: d.cluster.Spec.Hardening == CIS, Stored: !d.reviews,
	}, &d.Report)
}

// furtherKinds lists those of the documents beside the Cluster, in the order in which they are written.
func furtherKinds() []string { return slices.Concat(overlay.Kinds(), controlplane.Kinds()) }

func (d *decoder) otherDocument(doc *tree.Node) {
	switch kind := doc.Get("kind"); {
	case !doc.Is(tree.Map):
		d.Fault(doc, "a document must be a map with apiVersion and kind; start a comment with #")
	case kind.Value() == "":
		d.Fault(doc, "this document has no kind; add one, or remove the --- above it")
	case d.dialect == native || !d.importDocument(doc):
		d.Fault(kind, "%s", tree.OneOf(kind.Value(), append([]string{clusterKind}, furtherKinds()...)))
	}
}

// lift moves a value from elsewhere in the file to its field of the Cluster. Lists add up; other values must agree.
func (d *decoder) lift(l overlay.Lift) {
	n, f := l.Value, fieldAt(&d.cluster, l.Field)
	switch l.Field {
	case "spec.api.domain":
		if h, err := splitLogin(n.Value()); err == nil && h.SSH.User == "" {
			n = n.With(tree.String, h.Address)
		}
	case "spec.preflight.ignore":
		// kubeadm takes its checks' names in any case; here the capital tells them from ours.
		for _, item := range n.Kids {
			if item.Text != "" && item.Text[0] >= 'a' && item.Text[0] <= 'z' {
				item.Text = strings.ToUpper(item.Text[:1]) + item.Text[1:]
			}
		}
	case "metadata.name":
		// kubeadm's default, as sealer and sealos write it out.
		if d.dialect != native && n.Value() == "kubernetes" {
			return
		}
	}
	first := d.at[f.address()]
	if first == nil || f.value.Type() == reflect.TypeFor[[]string]() {
		d.decode(n, f)
		return
	}
	other := field{value: reflect.New(f.value.Type()).Elem(), tag: f.tag}
	d.decode(n, other)
	if !other.value.IsZero() && !f.value.IsZero() && !reflect.DeepEqual(other.value.Interface(), f.value.Interface()) {
		d.Fault(n, "%v disagrees with %v in %s on line %d; keep one of them", other.value, f.value, first.Path(), first.Line)
	}
}

package overlay

import (
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

// review finds the values that kubeadm, kubelet or kube-proxy would refuse on a host, and some that they would take and
// the operator would regret. Their own validation is in k8s.io/kubernetes, which no other module can import.
type review struct {
	*tree.Report
	Site
	gates gates
}

// Review checks the documents' values for the site's version of Kubernetes. Their types have been checked by then.
// pools are the pools' kubelet fields, as the file has them.
func (s Set) Review(site Site, pools []*tree.Node, report *tree.Report) {
	if len(s.docs)+len(pools) == 0 {
		return
	}
	r := review{Report: report, Site: site, gates: gatesOf(site.Minor, site.Patch)}
	r.cluster(s.docs[Cluster])
	for _, kind := range []string{Init, Join} {
		r.gateFlags(s.docs[kind].Get("nodeRegistration", "kubeletExtraArgs"))
	}
	flags := s.kubeletFlags()
	kubeletReview{review: r, doc: s.docs[Kubelet], flags: flags}.all()
	shape, _ := describe(Kubelet)
	for _, pool := range pools {
		if fields := (&checker{Report: new(tree.Report)}).conform(pool, shape); fields != nil && !r.Full() {
			kubeletReview{review: r, doc: laidOver(s.docs[Kubelet], fields), flags: flags}.all()
		}
	}
	if site.ProxyMode != "none" {
		r.proxy(s.docs[Proxy])
	}
}

// laidOver gives what a pool's hosts get, and changes neither document.
func laidOver(shared, pool *tree.Node) *tree.Node {
	if !shared.Is(tree.Map) || !pool.Is(tree.Map) {
		return pool
	}
	both := pool.With(tree.Map, "")
	own := map[string]bool{}
	for _, kid := range pool.Kids {
		both.Kids = append(both.Kids, laidOver(shared.Get(kid.Key), kid))
		own[kid.Key] = true
	}
	both.Kids = append(both.Kids, slices.DeleteFunc(slices.Clone(shared.Kids), func(kid *tree.Node) bool { return own[kid.Key] })...)
	return both
}

func (s Set) kubeletFlags() *tree.Node {
	flags := &tree.Node{Kind: tree.List}
	for _, kind := range []string{Init, Join} {
		flags.Kids = append(flags.Kids, s.docs[kind].Get("nodeRegistration", "kubeletExtraArgs").Items()...)
	}
	return flags
}

func (r review) cluster(doc *tree.Node) {
	r.kubeadmGates(doc.Get("featureGates"))
	for _, component := range components() {
		r.gateFlags(doc.Get(component, "extraArgs"))
		r.volumes(doc.Get(component, "extraVolumes"))
	}
	for _, list := range []string{"serverCertSANs", "peerCertSANs"} {
		for _, n := range doc.Get("etcd", "local", list).Items() {
			if _, err := netip.ParseAddr(n.Value()); err != nil && len(validation.IsDNS1123Subdomain(strings.TrimPrefix(n.Value(), "*."))) > 0 {
				r.Fault(n, "must be an IP address, or a DNS name in small letters")
			}
		}
	}
	for _, plugins := range flagValues(doc.Get("apiServer", "extraArgs"), "enable-admission-plugins") {
		if !r.HasRegistry && slices.ContainsFunc(plugins.Items(), func(n *tree.Node) bool { return n.Value() == "AlwaysPullImages" }) {
			r.Warn(plugins, "AlwaysPullImages makes hosts pull the system's images too, such as kube-proxy's, although the installer "+
				"has brought them; unless every host reaches their registries, set spec.registry")
		}
	}
}

func flagValues(flags *tree.Node, name string) (values []*tree.Node) {
	for _, flag := range flags.Items() {
		if strings.ReplaceAll(flag.Get("name").Value(), "_", "-") == name {
			values = append(values, flag.Get("value"))
		}
	}
	return values
}

func entries(table *tree.Node) []*tree.Node {
	if !table.Is(tree.Map) {
		return nil
	}
	return table.Kids
}

func at(doc *tree.Node, path string) *tree.Node { return doc.Get(strings.Split(path, ".")...) }

// number gives a field's value, or what it is when the document leaves it out.
func number(n *tree.Node, absent float64) float64 {
	if value, err := strconv.ParseFloat(n.Value(), 64); err == nil {
		return value
	}
	return absent
}

// duration gives a field's value. Zero asks for the default, as leaving it out does.
func duration(n *tree.Node, absent time.Duration) time.Duration {
	if value, err := time.ParseDuration(n.Value()); err == nil && value != 0 {
		return value
	}
	return absent
}

const unbounded = math.MaxInt64

// between checks the numbers at paths, which have spaces between them.
func (r review) between(doc *tree.Node, paths string, low, high float64) {
	for path := range strings.FieldsSeq(paths) {
		switch value := number(at(doc, path), low); {
		case value >= low && value <= high:
		case high == unbounded:
			r.Fault(at(doc, path), "must be at least %.0f", low)
		default:
			r.Fault(at(doc, path), "must be from %.0f to %.0f", low, high)
		}
	}
}

func (r review) notNegative(doc *tree.Node, paths string) {
	for path := range strings.FieldsSeq(paths) {
		if duration(at(doc, path), 0) < 0 {
			r.Fault(at(doc, path), "must not be negative")
		}
	}
}

func (r review) oneOf(n *tree.Node, values ...string) {
	if !n.Absent() && !slices.Contains(values, n.Text) {
		r.Fault(n, "%s", tree.OneOf(n.Text, values))
	}
}

// shared checks the fields that kubelet and kube-proxy both have.
func (r review) shared(doc *tree.Node) {
	r.gateTable(doc.Get("featureGates"))
	r.between(doc, "oomScoreAdj", -1000, 1000)
	r.oneOf(doc.Get("showHiddenMetricsForVersion"), fmt.Sprintf("1.%d", r.Minor-1))
	r.oneOf(at(doc, "logging.format"), "text", "json")
	r.between(doc, "logging.verbosity", 0, math.MaxInt32)
	if modules := at(doc, "logging.vmodule"); len(modules.Items()) > 0 && at(doc, "logging.format").Value() == "json" {
		r.Fault(modules, "works only with logging.format: text")
	}
}

// Package controlplane checks the documents that the API server and the scheduler read as files.
//
// It goes by the rules of the newest Kubernetes, and compiles no CEL. What only the program itself refuses is left to the rollback.
package controlplane

import (
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/installer/installer/pkg/clusterfile/internal/overlay"
	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

// kind describes one kind of document.
type kind struct {
	name string
	// versions have the same fields. The first is the one that is written.
	versions []string
	shape    reflect.Type
	check    func(checker, *tree.Node)
	// rivals are patterns for the flags of this component that the document takes the place of.
	component, rivals string
}

const (
	apiServer = "apiServer"
	scheduler = "scheduler"
)

func kinds() []kind {
	const config = "apiserver.config.k8s.io/"
	all := []string{config + "v1", config + "v1beta1", config + "v1alpha1"}
	return []kind{
		{"AuthenticationConfiguration", all, reflect.TypeFor[authenticationShape](), checker.authentication, apiServer, "authentication-config oidc-*"},
		{"AuthorizationConfiguration", all, reflect.TypeFor[authorizationShape](), checker.authorization, apiServer, "authorization-config authorization-mode authorization-webhook-*"},
		{"AdmissionConfiguration", []string{config + "v1", "apiserver.k8s.io/v1alpha1"}, reflect.TypeFor[admissionShape](), checker.admission, apiServer, "admission-control-config-file"},
		{"Policy", []string{"audit.k8s.io/v1"}, reflect.TypeFor[auditShape](), checker.audit, apiServer, "audit-policy-file"},
		{"KubeSchedulerConfiguration", []string{"kubescheduler.config.k8s.io/v1"}, reflect.TypeFor[schedulerShape](), checker.scheduler, scheduler, "config"},
	}
}

// Kinds lists the kinds in the order in which they are written.
func Kinds() (names []string) {
	for _, k := range kinds() {
		names = append(names, k.name)
	}
	return names
}

// Cluster is what the documents must agree with in the rest of the file.
type Cluster struct {
	Overlays  overlay.Set
	DNSDomain string
	CIS       bool
	// Stored says that a cluster or a backup holds the file, which must open whatever rules came later.
	Stored bool
}

// Documents holds the YAML of each document that says something, by kind. Equal documents have equal text.
type Documents map[string]string

// Beside gives these documents and others together.
func (d Documents) Beside(others map[string]string) map[string]string {
	if len(d) == 0 {
		return others
	}
	all := maps.Clone(d)
	maps.Copy(all, others)
	return all
}

// Check checks documents of the kinds in Kinds.
func Check(docs []*tree.Node, cluster Cluster, r *tree.Report) Documents {
	c, texts, lines := checker{r, cluster}, Documents{}, map[string]int{}
	for _, doc := range docs {
		at := doc.Get("kind")
		k := kinds()[slices.Index(Kinds(), at.Value())]
		if first, twice := lines[k.name]; twice {
			c.Fault(at, "there is already a %s on line %d; make them one document", k.name, first)
			continue
		}
		lines[k.name] = at.Line
		for _, flag := range c.flags(k.component, k.rivals) {
			c.Fault(flag, "%s cannot be set beside the %s on line %d; remove it, and say it in that document", tree.Clip(flag.Get("name").Value()), k.name, at.Line)
		}
		if !c.typed(doc, k.name, k.versions...) {
			continue
		}
		doc.Take("apiVersion")
		doc.Take("kind")
		restoreEmptyEntries(doc)
		if !c.conforms(doc, k.shape) {
			continue
		}
		rules := c
		if cluster.Stored {
			rules.Report = new(tree.Report)
		}
		k.check(rules, doc)
		if sortKeys(doc); len(doc.Kids) > 0 {
			texts[k.name] = "apiVersion: " + k.versions[0] + "\nkind: " + k.name + "\n" + doc.Block("")
		}
	}
	return texts
}

// restoreEmptyEntries puts back the empty strings that reading drops from lists. In an audit rule, namespaces: [""] means
// the cluster's own objects, and an empty list means all.
func restoreEmptyEntries(n *tree.Node) {
	for _, kid := range n.Kids {
		restoreEmptyEntries(kid)
	}
	if !n.Is(tree.List) {
		return
	}
	list := n.Source
	if list.Kind == yaml.AliasNode {
		list = list.Alias
	}
	for i, item := range list.Content {
		value := item
		if item.Kind == yaml.AliasNode {
			value = item.Alias
		}
		if value.ShortTag() == "!!str" && value.Value == "" {
			n.Kids = append(n.Kids, &tree.Node{Kind: tree.String, Parent: n, Index: i, Line: item.Line})
		}
	}
	slices.SortStableFunc(n.Kids, func(a, b *tree.Node) int { return a.Index - b.Index })
}

func sortKeys(n *tree.Node) {
	for _, kid := range n.Kids {
		sortKeys(kid)
	}
	if n.Is(tree.Map) {
		slices.SortFunc(n.Kids, func(a, b *tree.Node) int { return strings.Compare(a.Key, b.Key) })
	}
}

// flags gives the component's flags whose names match any of the patterns, which have spaces between them.
func (c checker) flags(component, patterns string) (found []*tree.Node) {
	for _, flag := range c.cluster.Overlays.Flags(component) {
		name := strings.ReplaceAll(flag.Get("name").Value(), "_", "-")
		if slices.ContainsFunc(strings.Fields(patterns), func(pattern string) bool { is, _ := path.Match(pattern, name); return is }) {
			found = append(found, flag)
		}
	}
	return found
}

// listedIn gives the values of one of the API server's flags that takes a list.
func (c checker) listedIn(name string) (values []string) {
	for _, flag := range c.flags(apiServer, name) {
		values = append(values, texts(flag.Get("value").Items())...)
	}
	return values
}

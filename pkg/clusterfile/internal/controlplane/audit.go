package controlplane

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	audit "k8s.io/apiserver/pkg/apis/audit/v1"

	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

type auditShape = audit.Policy

func (c checker) audit(doc *tree.Node) {
	// Nothing reads it, so a change to it should restart nothing.
	doc.Take("metadata")
	c.stages(doc)
	rules := c.require(doc, "rules").Items()
	for _, rule := range rules {
		c.auditRule(rule)
	}
	if rule := logsSecrets(rules); rule != nil {
		c.Warn(rule.Get("level"), "writes the content of Secrets into the audit log, unencrypted; put this rule first: {level: Metadata, resources: [{resources: [secrets]}]}")
	}
}

func (c checker) stages(n *tree.Node) {
	for _, stage := range n.Get("omitStages").Items() {
		c.oneOf(c.require(stage), "RequestReceived", "ResponseStarted", "ResponseComplete", "Panic")
	}
}

func (c checker) auditRule(rule *tree.Node) {
	c.oneOf(c.require(rule, "level"), "None", "Metadata", "Request", "RequestResponse")
	c.stages(rule)
	for _, verb := range rule.Get("verbs").Items() {
		if near := misspelt(verb, strings.Fields("get list watch create update patch delete deletecollection post put head options proxy connect")); near != "" {
			c.Warn(verb, "matches no request; did you mean %q?", near)
		}
	}
	urls, resources := rule.Get("nonResourceURLs").Items(), rule.Get("resources").Items()
	if len(urls) > 0 && len(resources)+len(rule.Get("namespaces").Items()) > 0 {
		c.Fault(rule.Get("nonResourceURLs"), "cannot be in one rule with resources or namespaces; make it two rules")
	}
	for _, url := range urls {
		if url.Text != "*" && (!strings.HasPrefix(url.Text, "/") || strings.Contains(strings.TrimSuffix(url.Text, "*"), "*")) {
			c.Fault(url, "must start with /, and may have * only at its end")
		}
	}
	for _, entry := range resources {
		if group := entry.Get("group"); !group.Absent() && group.Text != "*" {
			c.named(group, validation.IsDNS1123Subdomain, `an API group, such as apps, or "" for the core`)
		}
		if len(entry.Get("resourceNames").Items()) > 0 && len(entry.Get("resources").Items()) == 0 {
			c.Fault(entry.Get("resourceNames"), "needs resources beside it")
		}
	}
}

// logsSecrets gives the first rule that logs bodies and that some request for a Secret can reach.
func logsSecrets(rules []*tree.Node) *tree.Node {
	given := func(n *tree.Node, keys ...string) bool {
		return slices.ContainsFunc(keys, func(key string) bool { return len(n.Get(key).Items()) > 0 })
	}
	for _, rule := range rules {
		some := !given(rule, "resources", "nonResourceURLs")
		all := some
		for _, entry := range rule.Get("resources").Items() {
			names, group := texts(entry.Get("resources").Items()), entry.Get("group").Value()
			if (group == "" || group == "*") && (names == nil || slices.Contains(names, "secrets") || slices.Contains(names, "*")) {
				some, all = true, all || !given(entry, "resourceNames")
			}
		}
		switch {
		case some && strings.HasPrefix(rule.Get("level").Value(), "Request"):
			return rule
		case all && !given(rule, "users", "userGroups", "verbs", "namespaces"):
			return nil
		}
	}
	return nil
}

package controlplane

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	apiserver "k8s.io/apiserver/pkg/apis/apiserver/v1"

	"github.com/installer/installer/pkg/clusterfile/internal/overlay"
	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

type authorizationShape struct {
	Authorizers []struct {
		apiserver.AuthorizerConfiguration
		Webhook struct {
			apiserver.WebhookConfiguration
			ConditionsReview overlay.Opaque `json:"conditionsReview"` // 1.38
		} `json:"webhook"`
	} `json:"authorizers"`
}

func (c checker) authorization(doc *tree.Node) {
	list := c.require(doc, "authorizers")
	before := len(c.Faults)
	c.distinct(each(list.Items(), "name"))
	for _, authorizer := range list.Items() {
		kind, name := c.require(authorizer, "type"), c.require(authorizer, "name")
		if !c.oneOf(kind, "Node", "RBAC", "Webhook", "ABAC", "AlwaysAllow", "AlwaysDeny") {
			continue
		}
		switch {
		case kind.Text == "Webhook":
			c.named(name, validation.IsDNS1123Subdomain, "a DNS name in lower case")
			c.webhook(c.require(authorizer, "webhook"))
			continue
		case kind.Text == "AlwaysAllow":
			c.Fault(kind, "would let anyone who reaches the API do anything, since health probes need anonymous requests; remove it")
		case kind.Text == "ABAC" && c.flags(apiServer, "authorization-policy-file") == nil:
			c.Fault(kind, "needs the API server's flag authorization-policy-file; set it in a ClusterConfiguration")
		case name != nil && name.Text != strings.ToLower(kind.Text):
			c.Fault(name, "must be %s for the type %s", strings.ToLower(kind.Text), kind.Text)
		}
		c.forbid(authorizer.Get("webhook"), "goes only with type: Webhook")
	}
	if list == nil || len(c.Faults) > before {
		return
	}
	for _, need := range [][2]string{{"Node", "kubelets"}, {"RBAC", "the control plane, the VIP and administrators"}} {
		if !slices.Contains(texts(each(list.Items(), "type")), need[0]) {
			c.Fault(list, "would lock out %s; add {type: %s, name: %s}", need[1], need[0], strings.ToLower(need[0]))
		}
	}
}

func (c checker) webhook(webhook *tree.Node) {
	if webhook == nil {
		return
	}
	if timeout := c.require(webhook, "timeout"); timeout != nil && (duration(timeout) <= 0 || duration(timeout) > 30*time.Second) {
		c.Fault(timeout, "must be more than 0s, and at most 30s")
	}
	for _, key := range []string{"authorizedTTL", "unauthorizedTTL"} {
		if ttl := webhook.Get(key); duration(ttl) < 0 {
			c.Fault(ttl, "must not be negative")
		}
	}
	c.oneOf(c.require(webhook, "subjectAccessReviewVersion"), "v1", "v1beta1")
	c.oneOf(c.require(webhook, "failurePolicy"), "NoOpinion", "Deny")
	// The API server reads no InClusterConfig, although its validation takes one.
	if c.oneOf(c.require(webhook, "connectionInfo", "type"), "KubeConfigFile") {
		c.absolute(c.require(webhook, "connectionInfo", "kubeConfigFile"))
	}
	const version = "matchConditionSubjectAccessReviewVersion"
	conditions := webhook.Get("matchConditions")
	c.oneOf(webhook.Get(version), "v1")
	// The installer adds one of the 64.
	c.atMost(conditions, 63)
	c.distinct(each(conditions.Items(), "expression"))
	for _, condition := range conditions.Items() {
		c.require(webhook, version)
		c.require(condition, "expression")
	}
}

func duration(n *tree.Node) time.Duration {
	d, _ := time.ParseDuration(n.Value()) // Its shape was checked, and none is 0.
	return d
}

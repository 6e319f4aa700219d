package controlplane

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	apiserver "k8s.io/apiserver/pkg/apis/apiserver/v1"
	"k8s.io/client-go/util/cert"

	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

type authenticationShape = apiserver.AuthenticationConfiguration

func (c checker) authentication(doc *tree.Node) {
	all := doc.Get("jwt").Items()
	c.atMost(doc.Get("jwt"), 64)
	c.distinct(each(all, "issuer", "url"))
	c.distinct(each(all, "issuer", "discoveryURL"))
	for _, authenticator := range all {
		jwt{c}.issuer(place(authenticator, "issuer"))
		jwt{c}.mappings(place(authenticator, "claimMappings"))
		jwt{c}.rules(authenticator)
	}
	anonymous := doc.Get("anonymous")
	if anonymous == nil {
		return
	}
	conditions := anonymous.Get("conditions").Items()
	switch enabled, _ := anonymous.Get("enabled").Bool(); {
	case !enabled:
		c.Fault(place(anonymous, "enabled"), "must be true, since health probes and the VIP make anonymous requests; "+
			"to close all other paths, add conditions: [{path: /livez}], which gets the rest of theirs")
	case len(conditions) == 0 && c.cluster.CIS:
		c.Warn(anonymous, "opens the anonymous access that spec.hardening: cis closes; remove it, or give it conditions")
	}
	for _, condition := range conditions {
		if path := c.require(condition, "path"); path != nil && !strings.HasPrefix(path.Text, "/") {
			c.Fault(path, "must start with /")
		}
	}
}

// jwt has the rules for one issuer of tokens.
type jwt struct{ checker }

func (c jwt) issuer(issuer *tree.Node) {
	address, discovery := c.require(issuer, "url"), issuer.Get("discoveryURL")
	c.https(address)
	c.https(discovery)
	if address != nil && strings.TrimRight(address.Text, "/") == strings.TrimRight(discovery.Value(), "/") {
		c.Fault(discovery, "must differ from url; remove it")
	}
	own := c.listedIn("service-account-issuer")
	if own == nil {
		own = []string{"https://kubernetes.default.svc." + c.cluster.DNSDomain}
	}
	if slices.Contains(own, address.Value()) {
		c.Fault(address, "is the issuer of the cluster's own service account tokens; name your identity provider")
	}
	audiences, policy := c.require(issuer, "audiences").Items(), place(issuer, "audienceMatchPolicy")
	c.distinct(audiences)
	for _, audience := range audiences {
		c.require(audience)
	}
	if c.oneOf(policy, "MatchAny"); len(audiences) > 1 && policy.Absent() {
		c.Fault(policy, "must be MatchAny for more than one audience")
	}
	c.oneOf(issuer.Get("egressSelectorType"), "controlplane", "cluster")
	if ca := issuer.Get("certificateAuthority"); !ca.Absent() {
		if _, err := cert.NewPoolFromBytes([]byte(ca.Text)); err != nil {
			c.Fault(ca, "must be the certificate itself in PEM, below a |, and neither a path nor base64")
		} else if strings.Contains(ca.Text, "PRIVATE KEY") {
			c.Fault(ca, "holds a private key; keep only the certificates")
		}
	}
}

// https never shows the URL, which may hold a secret.
func (c jwt) https(n *tree.Node) {
	if n.Absent() {
		return
	}
	if u, err := url.Parse(n.Text); err != nil || u.Scheme != "https" || u.Host == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		c.Fault(n, "must be an https URL with no login, query or fragment")
	}
}

var reservedKey = regexp.MustCompile(`^([^/]*\.)?(k8s|kubernetes)\.io/`)

func (c jwt) mappings(mappings *tree.Node) {
	c.claimOrExpression(place(mappings, "username"), true)
	c.claimOrExpression(place(mappings, "groups"), false)
	c.claimOrExpression(place(mappings, "uid"), false)
	for _, name := range []string{"username", "groups"} {
		switch m := mappings.Get(name); {
		case !m.Get("expression").Absent() && m.Get("prefix") != nil:
			c.Fault(m.Get("prefix"), "cannot be set beside an expression; put the prefix into that")
		case m.Get("claim").Absent():
		case m.Get("prefix") == nil:
			c.Fault(place(m, "prefix"), `is required beside claim; use one such as "oidc:", or "" for none`)
		case name == "groups" && m.Get("prefix").Absent():
			c.Warn(m.Get("prefix"), "with no prefix, whoever can make a group called system:masters at the issuer owns the cluster")
		}
	}
	extra := mappings.Get("extra").Items()
	c.distinct(each(extra, "key"))
	for _, entry := range extra {
		c.require(entry, "valueExpression")
		key := c.require(entry, "key")
		if key != nil && (len(validation.IsDomainPrefixedPath(nil, key.Text)) > 0 || key.Text != strings.ToLower(key.Text) || reservedKey.MatchString(key.Text)) {
			c.Fault(key, "must be a domain of your own and a path, in lower case, such as example.com/team")
		}
	}
}

func (c jwt) claimOrExpression(n *tree.Node, required bool) {
	switch claim, expression := !n.Get("claim").Absent(), !n.Get("expression").Absent(); {
	case claim && expression:
		c.Fault(n, "has both claim and expression; keep one of them")
	case required && !claim && !expression:
		c.Fault(n, "needs a claim or an expression")
	}
}

func (c jwt) rules(authenticator *tree.Node) {
	claims, users := authenticator.Get("claimValidationRules").Items(), authenticator.Get("userValidationRules").Items()
	c.distinct(each(claims, "claim"))
	c.distinct(each(claims, "expression"))
	c.distinct(each(users, "expression"))
	for _, rule := range claims {
		c.claimOrExpression(rule, true)
		if rule.Get("claim").Absent() {
			c.forbid(rule.Get("requiredValue"), "goes only with claim; remove it")
		} else {
			c.forbid(rule.Get("message"), "goes only with expression; remove it")
		}
	}
	for _, rule := range users {
		c.require(rule, "expression")
	}
}

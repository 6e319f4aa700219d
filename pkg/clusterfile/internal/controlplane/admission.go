package controlplane

import (
	"reflect"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/installer/installer/pkg/clusterfile/internal/overlay"
	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

type admissionShape struct {
	Plugins []struct {
		Name          string         `json:"name"`
		Path          string         `json:"path"`
		Configuration overlay.Opaque `json:"configuration"`
	} `json:"plugins"`
}

type podSecurityShape struct {
	metav1.TypeMeta
	Defaults struct {
		Enforce        string `json:"enforce"`
		EnforceVersion string `json:"enforce-version"`
		Audit          string `json:"audit"`
		AuditVersion   string `json:"audit-version"`
		Warn           string `json:"warn"`
		WarnVersion    string `json:"warn-version"`
	} `json:"defaults"`
	Exemptions struct {
		Usernames      []string `json:"usernames"`
		Namespaces     []string `json:"namespaces"`
		RuntimeClasses []string `json:"runtimeClasses"`
	} `json:"exemptions"`
}

type eventRateLimitShape struct {
	metav1.TypeMeta
	Limits []struct {
		Type      string `json:"type"`
		QPS       int32  `json:"qps"`
		Burst     int32  `json:"burst"`
		CacheSize int32  `json:"cacheSize"`
	} `json:"limits"`
}

func (c checker) admission(doc *tree.Node) {
	plugins := doc.Get("plugins").Items()
	c.distinct(each(plugins, "name"))
	for _, plugin := range plugins {
		name, file, settings := c.require(plugin, "name"), plugin.Get("path"), plugin.Get("configuration")
		if name == nil {
			continue
		}
		admission{c}.takesEffect(name)
		c.absolute(file)
		switch {
		case name.Text == "PodSecurity" && !file.Absent():
			c.Fault(file, "would hide Pod Security's settings from the installer, which must exempt the system's pods; put them under configuration")
		case settings == nil && file.Absent():
			c.Fault(plugin, "needs a configuration")
		case settings == nil:
		case !settings.Is(tree.Map):
			c.Fault(settings, "must be a map of fields")
		case !file.Absent():
			c.Fault(file, "is not read beside configuration; keep one of them")
		case name.Text == "PodSecurity":
			admission{c}.podSecurity(settings)
		case name.Text == "EventRateLimit":
			admission{c}.eventRateLimit(settings)
		}
	}
}

// admission has the rules for one plugin.
type admission struct{ checker }

// takesEffect reports what the API server would pass over in silence.
func (c admission) takesEffect(name *tree.Node) {
	onByDefault := strings.Fields("PodSecurity ResourceQuota MutatingAdmissionWebhook ValidatingAdmissionWebhook MutatingAdmissionPolicy ValidatingAdmissionPolicy")
	known := append(strings.Fields("EventRateLimit ImagePolicyWebhook PodNodeSelector PodTolerationRestriction"), onByDefault...)
	enabled := c.listedIn("enable-admission-plugins")
	if enabled == nil && c.cluster.CIS {
		enabled = []string{"EventRateLimit"}
	}
	switch near := misspelt(name, known); {
	case near != "":
		c.Fault(name, "no plugin has this name; did you mean %q?", near)
	case !slices.Contains(known, name.Text):
		c.Warn(name, "the installer knows no plugin of this name that takes settings, and the API server ignores those that it lacks")
	case slices.Contains(c.listedIn("disable-admission-plugins"), name.Text):
		c.Warn(name, "has no effect, since the flag disable-admission-plugins names it")
	case !slices.Contains(onByDefault, name.Text) && !slices.Contains(enabled, name.Text):
		c.Warn(name, "has no effect until the API server's flag enable-admission-plugins names it; keep NodeRestriction in that list")
	}
}

var policyVersion = regexp.MustCompile(`^(latest|v1\.(0|[1-9]\d*))$`)

func (c admission) podSecurity(settings *tree.Node) {
	const group = "pod-security.admission.config.k8s.io/"
	if !c.typed(settings, "PodSecurityConfiguration", group+"v1", group+"v1beta1", group+"v1alpha1") || !c.conforms(settings, reflect.TypeFor[podSecurityShape]()) {
		return
	}
	for _, mode := range []string{"enforce", "audit", "warn"} {
		c.oneOf(settings.Get("defaults", mode), "privileged", "baseline", "restricted")
		if version := settings.Get("defaults", mode+"-version"); !version.Absent() && !policyVersion.MatchString(version.Text) {
			c.Fault(version, "must be latest, or a minor such as v1.34")
		}
	}
	exempt := func(key string) []*tree.Node {
		entries := settings.Get("exemptions", key).Items()
		c.distinct(entries)
		return entries
	}
	for _, namespace := range exempt("namespaces") {
		c.named(namespace, validation.IsDNS1123Label, "the name of a namespace")
	}
	for _, class := range exempt("runtimeClasses") {
		c.named(class, validation.IsDNS1123Subdomain, "the name of a RuntimeClass")
	}
	for _, user := range exempt("usernames") {
		c.require(user)
	}
}

func (c admission) eventRateLimit(settings *tree.Node) {
	if !c.typed(settings, "Configuration", "eventratelimit.admission.k8s.io/v1alpha1") || !c.conforms(settings, reflect.TypeFor[eventRateLimitShape]()) {
		return
	}
	for _, limit := range c.require(settings, "limits").Items() {
		c.oneOf(c.require(limit, "type"), "Server", "Namespace", "User", "SourceAndObject")
		c.positive(c.require(limit, "qps"))
		c.positive(c.require(limit, "burst"))
		if size := limit.Get("cacheSize"); number(size) < 0 {
			c.Fault(size, "must not be negative")
		}
	}
}

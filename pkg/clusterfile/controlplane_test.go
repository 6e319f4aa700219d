package clusterfile

import (
	"fmt"
	"strings"
	"testing"
)

const (
	// beforeDocument ends with line 7, so that a document's apiVersion and kind are lines 8 and 9.
	beforeDocument = "apiVersion: installer/v1\nkind: Cluster\nmetadata: {name: a}\nspec:\n  kubernetes: v1.34.3\n  masters: [192.0.2.1]\n---\n"

	authenticationHead = "apiVersion: apiserver.config.k8s.io/v1beta1\nkind: AuthenticationConfiguration\n"
	authorizationHead  = "apiVersion: apiserver.config.k8s.io/v1\nkind: AuthorizationConfiguration\n"
	admissionHead      = "apiVersion: apiserver.config.k8s.io/v1\nkind: AdmissionConfiguration\n"
	auditHead          = "apiVersion: audit.k8s.io/v1\nkind: Policy\n"
	schedulerHead      = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"

	anIssuer = authenticationHead + `jwt:
  - issuer: {url: "https://id.example.com", audiences: [a]}
    claimMappings:
      username: {claim: sub, prefix: ""}
`
	aWebhook = authorizationHead + `authorizers:
  - {type: Node, name: node}
  - {type: RBAC, name: rbac}
  - type: Webhook
    name: mine
    webhook:
      timeout: 3s
      subjectAccessReviewVersion: v1
      failurePolicy: Deny
      connectionInfo: {type: KubeConfigFile, kubeConfigFile: /etc/kubernetes/pki/mine.conf}
`
	aPodSecurity = admissionHead + `plugins:
  - name: PodSecurity
    configuration:
      apiVersion: pod-security.admission.config.k8s.io/v1
      kind: PodSecurityConfiguration
      defaults: {enforce: baseline, enforce-version: v1.34}
      exemptions: {namespaces: [storage]}
`
	anAuditPolicy = auditHead + `rules:
  - {level: Metadata, resources: [{group: "", resources: [secrets]}]}
  - {level: Request, namespaces: ["", team], verbs: [create]}
`
	aScheduler = schedulerHead + `profiles:
  - schedulerName: default-scheduler
    pluginConfig:
      - {name: NodeResourcesFit, args: {scoringStrategy: {type: MostAllocated}}}
extenders:
  - {urlPrefix: "https://extender.example.com", tlsConfig: {keyData: c2VjcmV0}}
`
)

func swapped(text, old, replacement string) string { return strings.Replace(text, old, replacement, 1) }

func withServerFlag(document, component, name, value string) string {
	return fmt.Sprintf("%s---\napiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n%s: {extraArgs: [{name: %s, value: %q}]}\n", document, component, name, value)
}

func TestTheControlPlanesDocumentsAreStoredWhole(t *testing.T) {
	c := mustParse(t, beforeDocument+strings.Join([]string{anIssuer, aWebhook, aPodSecurity, anAuditPolicy, aScheduler}, "---\n"))
	if c.Warnings != nil {
		t.Errorf("warnings: %v", c.Warnings)
	}
	first, err := c.Marshal()
	if err != nil {
		t.Fatal(err)
	}
	wantAll(t, string(first), `prefix: ""`, "namespaces:\n      - \"\"\n      - team\n", "keyData: c2VjcmV0", "type: MostAllocated", "enforce: baseline", "timeout: 3s")
	if second, err := mustParse(t, string(first)).Marshal(); err != nil || string(second) != string(first) {
		t.Errorf("read again, it gives %v and\n%s", err, second)
	}
}

func TestAMistakeInAControlPlaneDocumentNamesItsLine(t *testing.T) {
	for _, c := range []struct {
		text string
		line int
		want string
	}{
		{swapped(anAuditPolicy, "audit.k8s.io/v1", "audit.k8s.io/v1beta1"), 8, "must be audit.k8s.io/v1"},
		{anAuditPolicy + "---\n" + anAuditPolicy, 15, "already a Policy on line 9"},
		{swapped(anAuditPolicy, "Metadata", "Metdata"), 11, `did you mean "Metadata"?`},
		{swapped(anAuditPolicy, "verbs", "verb"), 12, `did you mean "verbs"?`},
		{swapped(anAuditPolicy, `group: ""`, "group: apps/v1"), 11, "not an API group"},
		{swapped(anAuditPolicy, "verbs: [create]", "nonResourceURLs: [/version]"), 12, "two rules"},
		{anAuditPolicy + "omitStages: [RequestRecieved]\n", 13, `"RequestReceived"?`},
		{auditHead + "rules: []\n", 10, "is required"},
		{withServerFlag(anAuditPolicy, "apiServer", "audit_policy_file", "/a"), 16, "beside the Policy on line 9"},

		{swapped(anIssuer, "https://", "https://me:hunter2@"), 11, "no login"},
		{swapped(anIssuer, "id.example.com", "kubernetes.default.svc.cluster.local"), 11, "service account tokens"},
		{swapped(anIssuer, "[a]", "[a, b]"), 11, "MatchAny"},
		{swapped(anIssuer, "[a]", "[a], certificateAuthority: /etc/ca.crt"), 11, "in PEM"},
		{swapped(anIssuer, `, prefix: ""`, ""), 13, "required beside claim"},
		{swapped(anIssuer, "claim: sub", "expression: claims.sub"), 13, "beside an expression"},
		{anIssuer + "      extra: [{key: k8s.io/a, valueExpression: claims.a}]\n", 14, "domain of your own"},
		{anIssuer + "anonymous: {enabled: false}\n", 14, "health probes and the VIP"},
		{withServerFlag(anIssuer, "apiServer", "oidc-client-id", "a"), 17, "cannot be set beside"},

		{swapped(aWebhook, "  - {type: Node, name: node}\n", ""), 10, "lock out kubelets"},
		{swapped(aWebhook, "  - {type: RBAC, name: rbac}\n", ""), 10, "lock out the control plane"},
		{swapped(aWebhook, "name: rbac", "name: roles"), 12, "must be rbac"},
		{aWebhook + "  - {type: AlwaysAllow, name: alwaysallow}\n", 20, "anyone"},
		{swapped(aWebhook, "3s", "1m"), 16, "at most 30s"},
		{swapped(aWebhook, "/etc/kubernetes/pki/", ""), 19, "absolute"},
		{aWebhook + "      matchConditions: [{expression: 'true'}]\n", 15, "matchConditionSubjectAccessReviewVersion"},
		{withServerFlag(aWebhook, "apiServer", "authorization-mode", "Node,RBAC"), 23, "cannot be set beside"},

		{swapped(aPodSecurity, "name: PodSecurity", "name: PodSecurty"), 11, `"PodSecurity"?`},
		{swapped(aPodSecurity, "baseline", "basline"), 15, `"baseline"?`},
		{swapped(aPodSecurity, "v1.34", "1.34"), 15, "such as v1.34"},
		{swapped(aPodSecurity, "exemptions", "exemption"), 16, `"exemptions"?`},
		{swapped(aPodSecurity, "      kind: PodSecurityConfiguration\n", ""), 12, "must be PodSecurityConfiguration"},
		{admissionHead + "plugins: [{name: PodSecurity, path: /a}]\n", 10, "under configuration"},

		{swapped(aScheduler, "default-scheduler", "mine"), 10, "no scheduler"},
		{swapped(aScheduler, "NodeResourcesFit", "NodeResourceFit"), 13, `"NodeResourcesFit"?`},
		{swapped(aScheduler, "scoringStrategy", "scoringStrategie"), 13, `"scoringStrategy"?`},
		{swapped(aScheduler, "c2VjcmV0", "hunter2!"), 15, "base64"},
		{aScheduler + "percentageOfNodesToScore: 101\n", 16, "from 0 to 100"},
		{aScheduler + "leaderElection: {leaseDuration: 5s}\n", 16, "longer than renewDeadline"},
	} {
		_, err := tryParse(beforeDocument + c.text)
		got := fmt.Sprint(err)
		if !strings.HasPrefix(got, fmt.Sprintf("f:%d: ", c.line)) || !strings.Contains(got, c.want) || strings.Contains(got, "\n") || strings.Contains(got, "hunter2") {
			t.Errorf("want one fault on line %d with %q, and got: %s", c.line, c.want, got)
		}
	}
}

func TestAControlPlaneDocumentThatWouldSurpriseGetsAWarning(t *testing.T) {
	const limit = admissionHead + "plugins:\n  - name: EventRateLimit\n    configuration: {apiVersion: eventratelimit.admission.k8s.io/v1alpha1, kind: Configuration, limits: [{type: Server, qps: 1, burst: 1}]}\n"
	for text, want := range map[string]string{
		swapped(anAuditPolicy, "secrets", "configmaps"):                     "content of Secrets",
		swapped(anAuditPolicy, "Metadata,", "Metadata, verbs: [get],"):      "content of Secrets",
		swapped(anAuditPolicy, "create", "craete"):                          `"create"?`,
		auditHead + "rules: [{level: Request, resources: [{group: apps}]}]": "",
		anIssuer + "      groups: {claim: groups, prefix: ''}\n":            "system:masters",
		limit: "enable-admission-plugins",
		withServerFlag(limit, "apiServer", "enable-admission-plugins", "NodeRestriction,EventRateLimit"): "",
		withServerFlag(aScheduler, "scheduler", "kube-api-qps", "9"):                                     "ignores this flag",
	} {
		if got := strings.Join(mustParse(t, beforeDocument+text).Warnings, "\n"); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s\nwant a warning with %q, and got %q", text, want, got)
		}
	}
}

func FuzzControlPlaneDocuments(f *testing.F) {
	for _, text := range []string{anIssuer, aWebhook, aPodSecurity, anAuditPolicy, aScheduler} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		c, err := tryParse(beforeDocument + text)
		if err != nil {
			return
		}
		first, err := c.Marshal()
		if err != nil {
			t.Fatal(err)
		}
		if second, err := mustParse(t, string(first)).Marshal(); err != nil || string(second) != string(first) {
			t.Errorf("stored as\n%s\nand read again, it gives %v and\n%s", first, err, second)
		}
	})
}

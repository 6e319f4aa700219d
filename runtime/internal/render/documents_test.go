package render

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/lists"
)

const (
	underCIS       = "  hardening: cis\n"
	serverDocument = "---\napiVersion: apiserver.config.k8s.io/v1\nkind: "
	issuerDocument = serverDocument + "AuthenticationConfiguration\njwt: [{issuer: {url: 'https://id.example.com', audiences: [a]}, claimMappings: {username: {claim: sub, prefix: ''}}}]\n"
	levelDocument  = serverDocument + "AdmissionConfiguration\nplugins:\n  - name: PodSecurity\n    configuration:\n" +
		"      apiVersion: pod-security.admission.config.k8s.io/v1\n      kind: PodSecurityConfiguration\n"
	webhookEntry = "{type: Webhook, name: w, webhook: {timeout: 3s, subjectAccessReviewVersion: v1, failurePolicy: Deny, " +
		"connectionInfo: {type: KubeConfigFile, kubeConfigFile: /etc/kubernetes/pki/w.conf}}}"
	auditDocument     = "---\napiVersion: audit.k8s.io/v1\nkind: Policy\n"
	schedulerDocument = "---\napiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
	kubeadmDocument   = "---\napiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n"
)

func clusterAt(t *testing.T, version, rest string) *Cluster {
	t.Helper()
	head := "apiVersion: installer/v1\nkind: Cluster\nmetadata: {name: a}\nspec:\n  kubernetes: " + version + "\n  masters: [192.0.2.1]\n"
	file, err := clusterfile.Parse(strings.NewReader(head+rest), "a", "/")
	if err != nil {
		t.Fatal(err)
	}
	c, err := New(file)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestDocumentsKeepWhatHardeningAndTheSystemNeed(t *testing.T) {
	authorizers := func(list string) string {
		return serverDocument + "AuthorizationConfiguration\nauthorizers: [" + strings.NewReplacer("W", webhookEntry, "N", "{type: Node, name: node}", "R", "{type: RBAC, name: rbac}").Replace(list) + "]\n"
	}
	for name, c := range map[string]struct {
		version, text string
		// has and lacks have a | between their parts.
		has, lacks string
	}{
		"no documents":                  {"v1.34.3", "", "", "kind"},
		"an issuer":                     {"v1.34.3", issuerDocument, "k8s.io/v1 |id.example.com|prefix: \"\"", "anonymous"},
		"an issuer before 1.34":         {"v1.33.4", issuerDocument, "k8s.io/v1beta1 ", "anonymous"},
		"an issuer under cis":           {"v1.34.3", underCIS + issuerDocument, "id.example.com|path: /readyz|enforce: restricted", ""},
		"paths of the user's":           {"v1.34.3", issuerDocument + "anonymous: {enabled: true, conditions: [{path: /livez}, {path: /version}]}", "/version - path: /healthz - path: /livez/ping|installer-masters", ""},
		"a level":                       {"v1.34.3", levelDocument + "      defaults: {enforce: baseline}", "enforce: baseline|- kube-system - kube-flannel", "restricted|EventRateLimit"},
		"a level under cis":             {"v1.34.3", underCIS + levelDocument + "      defaults: {enforce: baseline}", "enforce: baseline|warn: restricted|EventRateLimit", "enforce: restricted"},
		"exemptions under cis":          {"v1.34.3", underCIS + levelDocument + "      exemptions: {namespaces: [kube-flannel, a]}", "enforce: restricted|- kube-flannel - a - kube-system kind", ""},
		"a flag of the user's and cis":  {"v1.34.3", underCIS + kubeadmDocument + "apiServer: {extraArgs: [{name: authentication-config, value: /a}]}", "PodSecurity", "anonymous"},
		"a webhook first":               {"v1.34.3", authorizers("W, N, R"), "system:nodes|system:anonymous|matchConditionSubjectAccessReviewVersion: v1", ""},
		"a webhook between":             {"v1.34.3", authorizers("R, W, N"), "system:nodes", ""},
		"a webhook last":                {"v1.34.3", authorizers("N, R, W"), "Webhook", "matchCondition"},
		"a scheduler":                   {"v1.34.3", schedulerDocument + "clientConnection: {qps: 9}", "kubeconfig: /etc/kubernetes/scheduler.conf qps: 9|enableProfiling: false", ""},
		"a scheduler with no hardening": {"v1.34.3", "  hardening: none\n" + schedulerDocument + "parallelism: 4", "scheduler.conf", "enableProfiling"},
	} {
		t.Run(name, func(t *testing.T) {
			files := clusterAt(t, c.version, c.text)
			config, err := files.Kubeadm().Config(Node{Name: "m1", Master: true, IPs: clusterfile.Addresses{files.Spec.API.VIP}})
			if err != nil {
				t.Fatal(err)
			}
			var words []string
			for _, d := range files.Documents {
				words = append(words, strings.Fields(string(d.Data))...)
				if flag := fmt.Sprintf("- name: %s\n      value: %s\n", d.Flag, d.Path); !strings.Contains(string(config.Data), flag) {
					t.Errorf("kubeadm's config lacks %s:\n%s", flag, config.Data)
				}
			}
			if mounted := strings.Contains(string(config.Data), "mountPath: "+DocumentsDir); mounted != (words != nil) {
				t.Errorf("mounted is %t", mounted)
			}
			text := strings.Join(words, " ")
			for part := range strings.SplitSeq(c.has, "|") {
				if !strings.Contains(text, part) {
					t.Errorf("lacks %q: %s", part, text)
				}
			}
			for part := range strings.SplitSeq(c.lacks, "|") {
				if part != "" && strings.Contains(text, part) {
					t.Errorf("has %q: %s", part, text)
				}
			}
		})
	}
}

func TestOnlyAChangeToWhatADocumentSaysRestartsTheControlPlane(t *testing.T) {
	sums := func(policy string) Sums { return clusterAt(t, "v1.34.3", auditDocument+policy).HostSums(true) }
	first, retyped, changed := sums("rules: [{level: None, verbs: [get]}]"), sums("metadata: {name: a}\nrules:\n  - verbs: ['get'] # why\n    level: None"), sums("rules: [{level: None}]")
	for component, sum := range first {
		if retyped[component] != sum || (changed[component] != sum) != (component == ControlPlaneComponent) {
			t.Errorf("%s: %s, retyped %s, changed %s", component, sum, retyped[component], changed[component])
		}
	}
}

func TestTheDiffOfADocumentShowsWhatChangedAndNoSecret(t *testing.T) {
	const rules = auditDocument + "rules: [{level: None, verbs: [get]}, %s{level: Metadata}]\n"
	const extender = schedulerDocument + "extenders: [{urlPrefix: 'https://me:%[1]s@e.example.com', tlsConfig: {keyData: %[1]s}}]\n"
	const plugin = serverDocument + "AdmissionConfiguration\nplugins: [{name: Mine, configuration: {token: %s}}]\n"
	for _, c := range []struct{ was, now, want string }{
		{fmt.Sprintf(rules, ""), fmt.Sprintf(rules, "{level: None, users: [a]}, "), `+ Policy.rules[1]: {"level":"None","users":["a"]}`},
		{fmt.Sprintf(rules, ""), strings.Replace(fmt.Sprintf(rules, ""), "get", "list", 1), `- Policy.rules[0].verbs[0]: "get"|+ Policy.rules[0].verbs[0]: "list"`},
		{fmt.Sprintf(plugin, "hunter21"), fmt.Sprintf(plugin, "hunter22"),
			`- AdmissionConfiguration.plugins[0].configuration.token: "(hidden)"|+ AdmissionConfiguration.plugins[0].configuration.token: "(hidden)"`},
		{schedulerDocument + "parallelism: 4\n", fmt.Sprintf(extender, "hunter22") + "parallelism: 4\n",
			`+ KubeSchedulerConfiguration.extenders[0].tlsConfig: {"keyData":"(hidden)"}|+ KubeSchedulerConfiguration.extenders[0].urlPrefix: "https://(hidden)@e.example.com"`},
	} {
		now := clusterAt(t, "v1.34.3", c.now)
		lines := lists.Filter(now.Diff(clusterAt(t, "v1.34.3", c.was)), func(line string) bool { return !strings.Contains(line, DocumentsDir) })
		if got := strings.Join(lines, "|"); got != c.want {
			t.Errorf("got  %s\nwant %s", got, c.want)
		}
		if shown := string(now.Documents.preview()[0].Data); strings.Contains(shown, "hunter") {
			t.Errorf("render shows:\n%s", shown)
		}
	}
	lines := clusterAt(t, "v1.34.3", fmt.Sprintf(rules, "")).Diff(clusterAt(t, "v1.34.3", ""))
	if !slices.Contains(lines, `- Policy.omitStages: ["RequestReceived"]`) {
		t.Errorf("a first policy is not held against the installer's own:\n%s", strings.Join(lines, "\n"))
	}
}

func TestANamedFileIsFollowedThroughThePodsVolumes(t *testing.T) {
	c := clusterAt(t, "v1.34.3", kubeadmDocument+`apiServer:
  extraArgs:
    - {name: token-auth-file, value: /site/deep/tokens}
    - {name: oidc-ca-file, value: /etc/ssl/certs/id.crt}
    - {name: audit-webhook-config-file, value: /elsewhere/hook}
    - {name: audit-log-path, value: /site/audit.log}
    - {name: tracing-config-file, value: /dev/null}
  extraVolumes: [{name: a, hostPath: /srv/b, mountPath: /site/deep}, {name: b, hostPath: /srv/a, mountPath: /site}]
`+schedulerDocument+"extenders: [{urlPrefix: 'https://e', tlsConfig: {caFile: /etc/kubernetes/pki/ca.crt}}]\n"+
		serverDocument+"AuthorizationConfiguration\nauthorizers: [{type: Node, name: node}, {type: RBAC, name: rbac}, "+webhookEntry+"]\n")
	got := lists.Map(c.Programs().NamedFiles(), func(f NamedFile) string { return f.Path + " " + f.OnHost })
	want := []string{
		"/site/deep/tokens /srv/b/tokens", "/etc/ssl/certs/id.crt /etc/ssl/certs/id.crt", "/elsewhere/hook ", "/etc/kubernetes/pki/w.conf /etc/kubernetes/pki/w.conf",
		"/etc/kubernetes/scheduler.conf /etc/kubernetes/scheduler.conf", "/etc/kubernetes/pki/ca.crt ",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

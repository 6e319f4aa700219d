package e2e

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
)

// audit is what the CIS Kubernetes Benchmark 1.12 looks at on one host: live processes and files.
type audit struct {
	// flags has each program's, and files each path's "MODE OWNER:GROUP".
	flags   map[string]map[string]string
	files   map[string]string
	kubelet kubeletConfig
	// anonymous is the API's answer to a request with no login, and metrics where kube-proxy serves them.
	anonymous, metrics, encryption string
}

// kubeletConfig is what a running kubelet says of itself.
type kubeletConfig struct {
	Authentication struct {
		Anonymous struct{ Enabled bool }
		X509      struct{ ClientCAFile string }
	}
	Authorization                                              struct{ Mode string }
	ReadOnlyPort, PodPidsLimit                                 int
	StreamingConnectionIdleTimeout, TLSCertFile                string
	MakeIPTablesUtilChains, RotateCertificates, SeccompDefault bool
	ServerTLSBootstrap                                         bool
	TLSCipherSuites                                            []string
}

func (l lab) audit(host string) (a audit) {
	l.t.Helper()
	a.flags, a.files = map[string]map[string]string{}, map[string]string{}
	for _, process := range lines(l.sh(host, `ps -ww -o args= -C etcd,kube-apiserver,kube-controller,kube-controller-manager,kube-scheduler,kubelet`)) {
		words := strings.Fields(process)
		flags := map[string]string{}
		for _, word := range words[1:] {
			name, value, _ := strings.Cut(strings.TrimPrefix(word, "--"), "=")
			flags[name] = value
		}
		a.flags[path.Base(words[0])] = flags
	}
	for _, file := range lines(l.sh(host, `find /etc/kubernetes /etc/cni/net.d /etc/systemd/system/kubelet.service /var/lib/kubelet/config.yaml -printf '%p %m %u:%g\n'
		[ ! -d /var/lib/etcd ] || stat -c '%n %a %U:%G' /var/lib/etcd`)) {
		name, state, _ := strings.Cut(file, " ")
		a.files[name] = state
	}
	a.kubelet = decode[struct{ KubeletConfig kubeletConfig }](l, l.kubectl("get", "--raw", "/api/v1/nodes/"+host+"/proxy/configz")).KubeletConfig
	a.anonymous = l.sh(host, `curl -sS -m 10 --noproxy '*' --cacert "$1" -o /dev/null -w '%{http_code}' "https://$2:6443/version"`, caFile, apiName)
	a.metrics = l.sh(host, `ss -Hltn 'sport = 10249' | awk '{ print $4 }'`)
	a.encryption = l.sh(host, `grep -shoEm1 'secretbox|aescbc|kms|identity' /etc/kubernetes/pki/encryption.yaml || true`)
	return a
}

// matching says whether some file matches the pattern, and all that do are good.
func (a audit) matching(pattern string, good func(mode uint64, owner string) bool) bool {
	found := false
	for name, state := range a.files {
		if matches, _ := path.Match(pattern, name); matches {
			octal, owner, _ := strings.Cut(state, " ")
			mode, err := strconv.ParseUint(octal, 8, 32)
			if found = true; err != nil || !good(mode, owner) {
				return false
			}
		}
	}
	return found
}

func (a audit) within(limit uint64, patterns ...string) bool {
	return !slices.ContainsFunc(patterns, func(p string) bool {
		return !a.matching(p, func(mode uint64, _ string) bool { return mode&^limit == 0 })
	})
}

func (a audit) ownedBy(want string, patterns ...string) bool {
	return !slices.ContainsFunc(patterns, func(p string) bool { return !a.matching(p, func(_ uint64, owner string) bool { return owner == want }) })
}

// results is whether each check passes, by its number.
type results map[string]bool

// private adds a pair of checks: the file's mode, and under the next number its owner.
func (r results) private(a audit, section string, number int, limit uint64, owner string, patterns ...string) {
	r[fmt.Sprint(section, number)], r[fmt.Sprint(section, number+1)] = a.within(limit, patterns...), a.ownedBy(owner, patterns...)
}

func strong(ciphers []string) bool {
	weak := func(name string) bool { return !strings.HasPrefix(name, "TLS_ECDHE_") || strings.Contains(name, "CBC") }
	return len(ciphers) > 0 && !slices.ContainsFunc(ciphers, weak)
}

func (a audit) node() results {
	k := a.kubelet
	r := results{
		"4.2.1": !k.Authentication.Anonymous.Enabled, "4.2.2": k.Authorization.Mode == "Webhook", "4.2.3": k.Authentication.X509.ClientCAFile != "",
		"4.2.4": k.ReadOnlyPort == 0, "4.2.5": k.StreamingConnectionIdleTimeout != "0s", "4.2.6": k.MakeIPTablesUtilChains,
		"4.2.7": a.flags["kubelet"]["hostname-override"] == "", "4.2.9": k.TLSCertFile != "", "4.2.10": k.RotateCertificates, "4.2.11": k.ServerTLSBootstrap,
		"4.2.12": strong(k.TLSCipherSuites), "4.2.13": k.PodPidsLimit > 0, "4.2.14": k.SeccompDefault, "4.3.1": a.metrics == "127.0.0.1:10249",
	}
	r.private(a, "4.1.", 1, 0o600, "root:root", "/etc/systemd/system/kubelet.service")
	r.private(a, "4.1.", 5, 0o600, "root:root", kubeDir+"kubelet.conf")
	r.private(a, "4.1.", 7, 0o644, "root:root", caFile)
	r.private(a, "4.1.", 9, 0o600, "root:root", "/var/lib/kubelet/config.yaml")
	return r
}

func (a audit) master() results {
	api, manager, scheduler, etcd := a.flags["kube-apiserver"], a.flags["kube-controller-manager"], a.flags["kube-scheduler"], a.flags["etcd"]
	set := func(flags map[string]string, names ...string) bool {
		return !slices.ContainsFunc(names, func(name string) bool { return flags[name] == "" })
	}
	lists := func(flag, item string) bool { return slices.Contains(strings.Split(api[flag], ","), item) }
	atLeast := func(flag string, least int) bool { n, _ := strconv.Atoi(api[flag]); return n >= least }
	const enabled, disabled, modes, pki = "enable-admission-plugins", "disable-admission-plugins", "authorization-mode", kubeDir + "pki"
	r := results{
		"1.1.19": a.ownedBy("root:root", pki, pki+"/*", pki+"/*/*"), "1.1.20": a.within(0o644, pki+"/*.crt", pki+"/*/*.crt"), "1.1.21": a.within(0o600, pki+"/*.key", pki+"/*/*.key"),
		"1.2.1": a.anonymous == "401", "1.2.2": !set(api, "token-auth-file"), "1.2.3": lists(enabled, "DenyServiceExternalIPs"),
		"1.2.4": set(api, "kubelet-client-certificate", "kubelet-client-key"), "1.2.5": set(api, "kubelet-certificate-authority"),
		"1.2.6": !lists(modes, "AlwaysAllow"), "1.2.7": lists(modes, "Node"), "1.2.8": lists(modes, "RBAC"),
		"1.2.9": lists(enabled, "EventRateLimit"), "1.2.10": !lists(enabled, "AlwaysAdmit"), "1.2.11": lists(enabled, "AlwaysPullImages"),
		"1.2.12": !lists(disabled, "ServiceAccount"), "1.2.13": !lists(disabled, "NamespaceLifecycle"), "1.2.14": lists(enabled, "NodeRestriction"),
		"1.2.15": api["profiling"] == "false", "1.2.16": set(api, "audit-log-path"),
		"1.2.17": atLeast("audit-log-maxage", 30), "1.2.18": atLeast("audit-log-maxbackup", 10), "1.2.19": atLeast("audit-log-maxsize", 100),
		"1.2.21": api["service-account-lookup"] != "false", "1.2.22": set(api, "service-account-key-file"), "1.2.23": set(api, "etcd-certfile", "etcd-keyfile"),
		"1.2.24": set(api, "tls-cert-file", "tls-private-key-file"), "1.2.25": set(api, "client-ca-file"), "1.2.26": set(api, "etcd-cafile"),
		"1.2.27": set(api, "encryption-provider-config"), "1.2.28": a.encryption == "secretbox", "1.2.29": strong(strings.Split(api["tls-cipher-suites"], ",")),
		"1.2.30": api["service-account-extend-token-expiration"] == "false",
		"1.3.1":  set(manager, "terminated-pod-gc-threshold"), "1.3.2": manager["profiling"] == "false", "1.3.3": manager["use-service-account-credentials"] == "true",
		"1.3.4": set(manager, "service-account-private-key-file"), "1.3.5": set(manager, "root-ca-file"),
		"1.3.6": !strings.Contains(manager["feature-gates"], "RotateKubeletServerCertificate=false"), "1.3.7": manager["bind-address"] == "127.0.0.1",
		"1.4.1": scheduler["profiling"] == "false", "1.4.2": scheduler["bind-address"] == "127.0.0.1",
		"2.1": set(etcd, "cert-file", "key-file"), "2.2": etcd["client-cert-auth"] == "true", "2.3": etcd["auto-tls"] != "true",
		"2.4": set(etcd, "peer-cert-file", "peer-key-file"), "2.5": etcd["peer-client-cert-auth"] == "true", "2.6": etcd["peer-auto-tls"] != "true",
		"2.7": etcd["trusted-ca-file"] != api["client-ca-file"], "3.2.1": set(api, "audit-policy-file"),
	}
	for i, name := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "etcd"} {
		r.private(a, "1.1.", 2*i+1, 0o600, "root:root", kubeDir+"manifests/"+name+".yaml")
	}
	r.private(a, "1.1.", 9, 0o600, "root:root", "/etc/cni/net.d/*")
	r.private(a, "1.1.", 11, 0o700, "etcd:etcd", "/var/lib/etcd")
	r.private(a, "1.1.", 13, 0o600, "root:root", kubeDir+"*admin.conf")
	r.private(a, "1.1.", 15, 0o600, "root:root", kubeDir+"scheduler.conf")
	r.private(a, "1.1.", 17, 0o600, "root:root", kubeDir+"controller-manager.conf")
	return r
}

func leftByCIS() []string { return []string{"1.2.11", "4.2.7", "4.2.9"} }

func leftByDefault() []string {
	return append(leftByCIS(), "1.2.1", "1.2.3", "1.2.9", "1.2.29", "1.2.30", "1.3.1", "4.2.12", "4.2.14")
}

// failsOnly judges each host, as a master too if it runs an API server. left are the checks that docs/security.md gives up.
func (l lab) failsOnly(left []string, hosts ...string) {
	l.t.Helper()
	for _, host := range hosts {
		a := l.audit(host)
		all := []results{a.node()}
		if a.flags["kube-apiserver"] != nil {
			all = append(all, a.master())
		}
		var failing, want []string
		count := 0
		for _, r := range all {
			for number, passes := range r {
				if count++; !passes {
					failing = append(failing, number)
				}
				if slices.Contains(left, number) {
					want = append(want, number)
				}
			}
		}
		l.same("the checks that fail on "+host, failing, want)
		l.t.Logf("MEASURED %s passes %d of %d CIS checks", host, count-len(failing), count)
	}
}

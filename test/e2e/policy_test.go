package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	// noPolicy is the line that the lab writes where pods may run in a container.
	noPolicy    = "    policy: none\n"
	policyTable = "inet kube-network-policies"
)

func networkPolicy(name, spec string) string {
	return object("networking.k8s.io/v1", "NetworkPolicy", name, spec)
}

// TestNetworkPolicy has web and near on v1, and friend and stranger on v2.
func TestNetworkPolicy(t *testing.T) {
	l := up(t, layout{masters: 1, vms: 2, spares: 1})
	containersEnforce := l.canEnforce("m1")
	policies := networkPolicy("web-in", `{podSelector: {matchLabels: {app: web}}, policyTypes: [Ingress],
  ingress: [{from: [{podSelector: {matchLabels: {app: friend}}}], ports: [{port: 8080}]}]}`) +
		networkPolicy("friend-out", `{podSelector: {matchLabels: {app: friend}}, policyTypes: [Egress],
  egress: [{to: [{podSelector: {matchLabels: {app: web}}}]}]}`)
	// Each kind of call is made within a node and between two, and each target is reached by someone.
	allowed := []string{"friend>pod/web", "friend>service/web", "stranger>pod/near", "stranger>service/near", "near>pod/stranger"}
	forbidden := []string{
		"stranger>pod/web", "stranger>service/web", "near>pod/web", "near>service/web", // by web-in
		"friend>pod/near", "friend>service/near", "friend>pod/stranger", // by friend-out
	}

	l.step("with none the API warns of a policy and it blocks nothing", func(l lab) {
		l.apply()
		service := func(app string) string {
			return object("v1", "Service", app, `{selector: {app: `+app+`}, ports: [{port: 8080}]}`)
		}
		l.create(pod("web", "v1", ""), pod("near", "v1", ""), pod("friend", "v2", ""), pod("stranger", "v2", ""), service("web"), service("near"))
		stored := l.exits(l.feeding(policies).try(operator("kubectl", "create", "--validate=false", "-f", "-")...), 0)
		l.mentions("what kubectl printed", stored.stderr, "Warning", "network.policy: none")
		l.connections(3*time.Minute, slices.Concat(allowed, forbidden), nil)
	})
	// The installer must read and remove the rules also where the host has no nft.
	l.sh("v2", "mv /usr/sbin/nft /usr/sbin/nft.hidden")

	l.step("the default lists the policies and asks and then they apply", func(l lab) {
		l.edit(noPolicy, "")
		l.mentions("the plan", l.installer(refused, "apply").output(), "start to apply", "default/friend-out", "default/web-in", "--yes")
		l.installer(done, "apply", "--yes")
		l.connections(time.Minute, allowed, forbidden)
	})
	l.check("the API warns no more", func(l lab) {
		l.equal("the admission policies", l.kubectl("get", "validatingadmissionpolicies,validatingadmissionpolicybindings", "-o", "name"), "")
	})
	l.check("the master in a container only warns and a worker in one is refused", func(l lab) {
		if containersEnforce {
			l.t.Skip("this machine's kernel can enforce policies")
		}
		s := decode[struct{ Drift, Warnings []string }](l, l.installer(done, "status", "-o", "json").stdout)
		l.same("the drift", s.Drift, nil)
		l.mentions("the warnings", strings.Join(s.Warnings, "\n"), "m1", "cannot enforce")
		enforcers := l.get("{.items[*].spec.nodeName}", "pods", "-n", "kube-system", "-l", "app.kubernetes.io/name=installer-network-policies")
		l.same("the nodes with an enforcer", strings.Fields(enforcers), []string{"v1", "v2"})
		l.mentions("the refusal", l.installer(refused, "join", "--nodes", l.ip("s1")).stderr, "s1", "network.policy: none")
		l.blank("s1")
	})
	l.step("they apply after both workers have rebooted", func(l lab) {
		for _, worker := range []string{"v1", "v2"} {
			l.sh(worker, "sync")
			l.strike("stop", worker)
		}
		l.lab("start", "v1")
		l.lab("start", "v2")
		l.connections(6*time.Minute, allowed, forbidden)
	})
	l.check("lost rules are unhealthy and a deny-all policy is not", func(l lab) {
		l.eventually("status finds the rules gone", 2*time.Minute, func(l lab) {
			// The enforcer writes them again whenever a pod that a policy selects changes, as those do after a reboot.
			l.trySh("v1", "nft delete table "+policyTable)
			l.mentions("the status", l.installer(failed, "status").stdout, "NetworkPolicy is not enforced")
		})
		injected[hostSpoilt]++
		l.create(networkPolicy("deny-all", `{podSelector: {}, policyTypes: [Ingress, Egress]}`))
		l.eventually("the cluster is healthy", 3*time.Minute, func(l lab) { l.status(done) })
		l.connections(time.Minute, []string{"friend>service/web"}, []string{"stranger>pod/friend", "stranger>pod/near"})
	})
	l.check("delete leaves no rule", func(l lab) {
		l.mentions("v1's tables", l.sh("v1", "nft list tables"), policyTable)
		l.installer(done, "delete", "--nodes", l.ip("v1"), "--yes", "--force")
		l.hasNoPolicyRules("v1", "nft")
	})
	l.check("none asks and leaves no rule", func(l lab) {
		l.mentions("v2's tables", l.sh("v2", "nft.hidden list tables"), policyTable)
		l.edit("  network:\n", "  network:\n"+noPolicy)
		l.mentions("the plan", l.installer(refused, "apply").output(), "removes the enforcer", "default/deny-all", "--yes")
		l.installer(done, "apply", "--yes")
		l.hasNoPolicyRules("v2", "nft.hidden")
		l.connections(time.Minute, []string{"friend>pod/stranger", "stranger>pod/friend"}, nil)
		l.settled()
	})
}

// TestNetworkPolicyRefusals needs a machine whose kernel cannot enforce policies.
func TestNetworkPolicyRefusals(t *testing.T) {
	l := up(t, layout{masters: 1, nodes: 1})
	if l.canEnforce("n1") {
		t.Log("this machine's kernel can enforce policies, so there is nothing to refuse")
		return
	}
	l.write("enforcing", l.replaced(l.read("Clusterfile"), noPolicy, ""))
	l.write("alone", l.replaced(l.read("enforcing"), "  nodes:\n"+l.entry("n1"), ""))
	refuses := func(l lab, file, host string) {
		l.mentions("the refusal", l.installer(refused, "apply", "-f", file, "--yes").stderr, l.ip(host)+"): its kernel cannot enforce", "network.policy: none")
	}
	l.check("a new worker and a master that would take pods are refused", func(l lab) {
		refuses(l, "enforcing", "n1")
		refuses(l, "alone", "m1")
		l.blank(l.hosts...)
	})
	l.check("check finds the worker and not the tainted master", func(l lab) {
		found := l.findings(failed, "enforcing")
		fails := func(host string) bool {
			return l.finds(found, defect{host: host, check: "network-policy", severity: "fail", says: "NetworkPolicy"})
		}
		if !fails("n1") || fails("m1") {
			l.failf("the findings are %+v", found)
		}
	})
	l.check("a member is refused too", func(l lab) {
		l.apply()
		l.changesNothing(l.hosts, func() { refuses(l, "enforcing", "n1") })
	})
}

func (l lab) canEnforce(host string) bool {
	return l.trySh(host, `unshare --net nft 'add table inet t; add chain inet t c; add rule inet t c queue num 1'`).code == 0
}

func (l lab) hasNoPolicyRules(host, nft string) {
	l.t.Helper()
	l.equal("what is left on "+host, l.sh(host, `rules=$("$1" list ruleset)
		echo "$rules" | grep -E 'kube-network-policies|[[:space:]]queue ' || true
		ls -d /run/installer-network-policies 2>/dev/null || true`, nft), "")
}

// connections waits until, in one round, the open calls are answered and the blocked ones are not. A call reads POD>KIND/NAME.
func (l lab) connections(limit time.Duration, open, blocked []string) {
	l.t.Helper()
	// All of a pod's calls share one exec, which takes an emulated CPU seconds.
	const call = `for call; do
		(printf 'GET / HTTP/1.0\r\n\r\n' | timeout 6 nc "${call#*=}" 8080 | grep -q '200 OK' && echo "${call%=*}") &
	done; wait`
	l.eventually(fmt.Sprintf("%d calls are answered and %d are not", len(open), len(blocked)), limit, func(l lab) {
		addresses := map[string]string{}
		for _, found := range lines(l.get(`{range .items[*]}{.kind}/{.metadata.name} {.status.podIP}{.spec.clusterIP}{"\n"}{end}`, "pods,services")) {
			name, address, _ := strings.Cut(strings.ToLower(found), " ")
			addresses[name] = address
		}
		calls := map[string][]string{}
		for _, each := range slices.Concat(open, blocked) {
			from, to, _ := strings.Cut(each, ">")
			if addresses[to] == "" {
				l.failf("%s has no address: %v", to, addresses)
			}
			calls[from] = append(calls[from], each+"="+addresses[to])
		}
		var answered []string
		for from, its := range calls {
			answered = append(answered, lines(l.kubectl(append([]string{"exec", from, "--", "sh", "-c", call, "sh"}, its...)...))...)
		}
		l.same("the calls that were answered", answered, open)
	})
}

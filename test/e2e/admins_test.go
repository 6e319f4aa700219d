package e2e

import (
	"slices"
	"strings"
	"time"
)

type adminEntry struct {
	Name, User string
	Expires    time.Time
	Works      bool
}

// admin finds the one admin kubeconfig of this holder.
func (l lab) admin(holder string) (entry adminEntry, listed bool) {
	l.t.Helper()
	all := decode[struct{ Admins []adminEntry }](l, l.installer(done, "kubeconfig", "--list", "-o", "json").stdout).Admins
	if i := slices.IndexFunc(all, func(a adminEntry) bool { return strings.HasPrefix(a.Name, holder+"-") }); i >= 0 {
		return all[i], true
	}
	return entry, false
}

func (l lab) logsIn(kubeconfigs ...string) {
	l.t.Helper()
	for _, file := range kubeconfigs {
		l.kubectl("--kubeconfig", file, "get", "secrets", "-n", "kube-system")
	}
}

func (l lab) isShutOut(kubeconfig, why string) {
	l.t.Helper()
	l.mentions("the answer to "+kubeconfig, l.exits(l.try(operator("kubectl", "--kubeconfig", kubeconfig, "get", "--raw", "/api/v1/secrets")...), 1).stderr, why)
}

// revokesOneOfTwo leaves bob.conf working, and gives the user of alice.conf, which it revokes after a backup.
func (l lab) revokesOneOfTwo(backup string) string {
	l.t.Helper()
	l.write("alice.conf", l.installer(done, "kubeconfig", "--name", "alice", "--ttl", "2h").stdout)
	l.write("bob.conf", l.installer(done, "kubeconfig", "--name", "bob").stdout)
	l.logsIn("alice.conf", "bob.conf")
	alice, _ := l.admin("alice")
	if left := time.Until(alice.Expires); !alice.Works || left > 2*time.Hour || left < time.Hour {
		l.failf("the list has %+v", alice)
	}
	l.mentions("the audit logs", l.sh("m1", `grep -F '"secrets"' /var/log/kubernetes/audit.log | grep -F "$1" | tail -n 1`, alice.User), `"username":"`+alice.User+`"`)
	l.installer(done, "backup", "--out", backup)

	l.mentions("the refusal", l.installer(refused, "kubeconfig", "--revoke", "alice", "--yes").stderr, "no admin kubeconfig named")
	l.installer(done, "kubeconfig", "--revoke", alice.Name, "--dry-run")
	l.kubectl("--kubeconfig", "alice.conf", "create", "clusterrolebinding", "backdoor", "--clusterrole=view", "--user", alice.User)
	l.mentions("the failure", l.installer(failed, "kubeconfig", "--revoke", alice.Name, "--yes").stderr, "clusterrolebinding/backdoor")
	l.kubectl("delete", "clusterrolebinding", "backdoor")
	l.mentions("the warnings", l.installer(done, "kubeconfig", "--revoke", alice.Name, "--yes").stderr, "does not undo")
	l.isShutOut("alice.conf", alice.User)
	l.logsIn("bob.conf", stateDir+"/kubeconfig")
	if _, listed := l.admin("alice"); listed {
		l.failf("%s is still listed", alice.Name)
	}
	return alice.User
}

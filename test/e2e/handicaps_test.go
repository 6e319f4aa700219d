package e2e

import (
	"strings"
	"testing"
)

const awkwardPassword = "p@$$ 'w\"o`id`$(id)\\;&|*#!"

// addOperator makes the user ops, with root's key and the password on standard input, and shuts root out.
const addOperator = `
	useradd --create-home --shell /bin/bash ops
	chpasswd
	install -d -o ops -m 700 ~ops/.ssh
	install -o ops -m 600 ~root/.ssh/authorized_keys ~ops/.ssh/
	echo 'ops ALL=(ALL) ALL' >/etc/sudoers.d/ops
	sshd() { printf '%s\n' "$@" >>/etc/ssh/sshd_config.d/handicap.conf; }
	sudoers() { echo "Defaults $1" >>/etc/sudoers.d/ops; }
	sshd 'PermitRootLogin no'
`

func handicaps() map[string]string {
	return map[string]string{
		"b1": `sshd 'MaxStartups 2'`,
		"m1": `sudoers requiretty
			sshd 'DisableForwarding yes'
			printf 'LANG=zh_CN.UTF-8\nLC_ALL=zh_CN.UTF-8\n' >/etc/default/locale`,
		"n1": `usermod --shell /usr/bin/fish ops
			printf 'echo Welcome\necho Beware >&2\numask 077\n' >>/etc/fish/config.fish
			sudoers umask=0077
			mount -t tmpfs -o noexec,nosuid tmp /tmp
			hostname N1`,
		"s1": `usermod --shell /usr/bin/tcsh ops
			echo 'printf "no line break"' >~ops/.tcshrc
			sed -i '/^Subsystem/d' /etc/ssh/sshd_config
			rm /usr/lib/openssh/sftp-server
			sshd 'Port 2222'`,
		"s2": `usermod --shell /usr/bin/zsh ops
			echo 'echo Welcome' >~ops/.zshenv
			sshd 'PubkeyAuthentication no' 'PasswordAuthentication yes' 'MaxSessions 1' 'MaxStartups 1'
			printf '%s=http://` + gateway + `:9\n' http_proxy https_proxy HTTP_PROXY HTTPS_PROXY >>/etc/environment`,
	}
}

func TestHandicaps(t *testing.T) {
	l := up(t, layout{masters: 1, nodes: 1, spares: 2}, "--bastion")
	// The operator has no way to the API but SSH.
	l = l.via("m1")
	logins := func(l lab) (sums []string) {
		for _, host := range l.hosts {
			sums = append(sums, lines(l.sh(host, `find /etc/ssh /etc/sudoers /etc/sudoers.d ~ops/.ssh -type f -exec sha256sum {} +`))...)
		}
		return sums
	}
	for host, script := range handicaps() {
		l.feeding("ops:"+awkwardPassword+"\n").sh(host, addOperator+script+"\nsystemctl restart ssh")
	}
	loginsBefore := logins(l)
	l.dnsDomain = "lab.example"
	l.edit("    user: root\n", "    user: ops\n    sudoPassword: {env: OPS_PASSWORD}\n",
		"serviceSubnet: 198.19.0.0/22\n", "serviceSubnet: 198.19.8.0/22\n    dnsDomain: "+l.dnsDomain+"\n",
		"spec:\n", "spec:\n  dataDirs: {containerd: /data/containerd, kubelet: /data/kubelet, etcd: /data/etcd, installer: /data/installer}\n")
	t.Setenv("OPS_PASSWORD", awkwardPassword)

	l.check("a wrong sudo password is named and changes nothing", func(l lab) {
		l.t.Setenv("OPS_PASSWORD", "wrong")
		l.mentions("the error", l.exits(l.tryInstaller("apply"), failed, refused).output(), "sudo", l.ip("m1"), l.ip("n1"))
		l.blank("m1", "n1")
	})
	l.step("the cluster installs with few file descriptors", func(l lab) {
		l.lab(operator("prlimit", "--nofile=256", "installer", "apply")...)
		l.consistsOf([]string{"m1"}, "n1")
	})
	l.step("a master on another port and a worker with only a password join", func(l lab) {
		l.installer(done, "join", "--masters", l.ip("s1"), "--port", "2222")
		l.installer(done, "join", "--nodes", l.ip("s2"), "--user", "ops", "--password-env", "OPS_PASSWORD")
		l.consistsOf([]string{"m1", "s1"}, "n1", "s2")
		l.routes([]string{"m1", "s1"}, "n1", "s2")
	})
	l.check("later commands remember each host's login", func(l lab) {
		l.secondApplyChangesNothing(l.hosts...)
		l.status(done)
	})
	l.check("a pod reaches a Service in the chosen range and domain", func(l lab) {
		l.via("s1").podReachesService("s2", "n1")
		l.equal("the API's Service", l.get("{.spec.clusterIP}", "service", "kubernetes"), "198.19.8.1")
	})
	l.check("the later master has the chosen range and domain", func(l lab) {
		l.mentions("its manifest", l.sh("s1", "cat /etc/kubernetes/manifests/kube-apiserver.yaml"), "--service-cluster-ip-range=198.19.8.0/22")
		certificate := l.certificate(l.sh("s1", "cat /etc/kubernetes/pki/apiserver.crt"))
		l.ok(certificate.VerifyHostname("198.19.8.1"))
		l.ok(certificate.VerifyHostname("kubernetes.default.svc." + l.dnsDomain))
	})
	l.check("data is in the chosen folders", func(l lab) {
		for _, host := range l.hosts {
			l.sh(host, `ls -d /data/containerd/io.containerd.content.v1.content/blobs /data/kubelet/pods/*`)
			l.equal("default folders on "+host, l.sh(host, "ls -d /var/lib/containerd /var/lib/kubelet/pods /var/lib/etcd/member /var/lib/installer || true"), "")
		}
		l.sh("s1", "ls -d /data/etcd/member")
		l.sh("s2", "find /data/installer -name masters.json | grep .")
	})
	l.check("the password is in no log and not in the Clusterfile", func(l lab) {
		// Its start survives any quoting.
		start := awkwardPassword[:4]
		l.logsHoldNoSecret(map[string]string{"the password": start}, l.hosts...)
		if strings.Contains(l.read("Clusterfile"), start) {
			l.failf("the password is in the Clusterfile:\n%s", l.read("Clusterfile"))
		}
	})
	l.check("reset clears every host and sshd and sudoers were never changed", func(l lab) {
		l.installer(done, "reset", "--yes")
		l.blank(l.hosts...)
		for _, host := range l.hosts {
			l.equal("data on "+host, l.sh(host, "[ ! -e /data ] || find /data"), "")
		}
		l.same("the files of sshd and sudo", logins(l), loginsBefore)
	})
}

func TestThirtyHostsBehindOneBastion(t *testing.T) {
	l := up(t, layout{masters: 1, nodes: 29}, "--bastion")
	l.sh("b1", "echo 'MaxStartups 2' >/etc/ssh/sshd_config.d/handicap.conf; systemctl restart ssh")
	logins := func() int { return len(lines(l.sh("b1", "journalctl -u ssh -o cat | grep Accepted || true"))) }
	before := logins()
	if names := lines(l.lab(operator("prlimit", "--nofile=256", "installer", "exec", "--", "hostname")...)); len(names) != 30 {
		l.failf("want a line from each host, got %q", names)
	}
	if n := logins() - before; n != 1 {
		l.failf("want one login on the bastion, got %d", n)
	}
	l.lab(operator("prlimit", "--nofile=256", "installer", "check")...)
}

func TestExistingContainerd(t *testing.T) {
	l := up(t, layout{masters: 1})
	l.installContainerd("m1", `version = 3
[plugins.'io.containerd.cri.v1.runtime']
restrict_oom_score_adj = true
[plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.runc.options]
SystemdCgroup = true`)
	l.sh("m1", `ctr images pull --local --plain-http "$1"; ctr run --detach --null-io "$1" theirs sleep 86400`, gateway+":5000/"+testImage)
	theirs := func(l lab) []string {
		return lines(l.sh("m1", `systemctl show -p MainPID -p UnitFileState containerd
			ctr tasks list | grep RUNNING
			ctr images list --quiet
			sha256sum /etc/containerd/config.toml /etc/systemd/system/containerd.service /usr/local/bin/containerd* /usr/local/bin/ctr /usr/local/bin/runc`))
	}
	before := theirs(l)

	l.step("it is refused unless the file says to use it", func(l lab) {
		l.mentions("the refusal", l.installer(refused, "apply").output(), "containerd.existing")
		l.blank("m1")
		l.same("their containerd", theirs(l), before)
	})
	l.step("it is reused with no restart", func(l lab) {
		l.edit("    config: |\n      [plugins.'io.containerd.cri.v1.runtime']\n      restrict_oom_score_adj = true\n", "    existing: true\n")
		l.apply()
		l.consistsOf(l.hosts)
		l.podReachesService("m1", "m1")
		l.settled()
		l.same("their containerd", theirs(l), before)
	})
	l.step("reset removes the pods and leaves it running", func(l lab) {
		l.installer(done, "reset", "--yes")
		l.blank("m1")
		l.equal("the cluster's containers", l.sh("m1", "ctr -n k8s.io containers list --quiet"), "")
		l.same("their containerd", theirs(l), before)
	})
}

#!/bin/sh
# What the host scripts share. The installer puts this text before each, and drops its ". ./lib.sh" line.
set -eu
run=/run/installer
stamps=/etc/installer/done
# The sums of files whose content only this host knows, as they were made.
made=/etc/installer/made
# Where the paths of the host's record led when the installer took them.
# shellcheck disable=SC2034 # two of the scripts use it
places=/etc/installer/places
# A login may set these. kubeadm would call the API through the proxy, and copy them into the pods that it makes.
unset HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy

have() { command -v "$1" >/dev/null 2>&1; }

# need PROGRAM...: end if any is missing, with a line from which the installer words the command that installs them.
need() {
	lacking=
	for program; do have "$program" || lacking="$lacking $program"; done
	[ -n "$lacking" ] || return 0
	# shellcheck source=/dev/null
	system=$(. /etc/os-release && echo "${VERSION_ID:--} ${ID:-} ${ID_LIKE:-}") || system=-
	for program in apt-get dnf tdnf yum zypper transactional-update pacman; do ! have $program || system="$system $program"; done
	echo "lacks$lacking on $system" >&2
	exit 1
}

# value KIND ITEM...: print the value of each item that reads KIND:VALUE.
value() {
	wanted=$1 && shift
	for item; do [ "${item%%:*}" != "$wanted" ] || printf '%s\n' "${item#*:}"; done
}

# take_turn: let a command of an earlier run finish, or end it. Its processes all hold descriptor 8.
take_turn() {
	exec 8>>"$run/work"
	rounds=0
	until flock -w 10 8; do
		if [ $((rounds += 1)) -gt 6 ]; then
			echo "a command of an earlier run cannot be ended; look for a mount or a disk that hangs, or reboot the host" >&2
			exit 1
		fi
		for fd in /proc/[0-9]*/fd/8; do
			pid=${fd#/proc/} && pid=${pid%%/*}
			# shellcheck disable=SC3013 # dash, bash and busybox all have -ef
			if [ "$pid" != $$ ] && [ "$fd" -ef "$run/work" ]; then kill -9 "$pid" 2>/dev/null || true; fi
		done
	done
}

# begin: the installer calls it before every script that changes a host. 75 tells the installer that it lost the lock.
begin() {
	[ "$(cat "$run/token" 2>/dev/null)" = "${INSTALLER_RUN:?}" ] || exit 75
	take_turn
	[ "$(cat "$run/token")" = "$INSTALLER_RUN" ] || exit 75
}

# regroup: on cgroup v1, older runcs leave some containers outside their own devices group, by which runc lists their processes.
# A containerd that starts takes such a one for leaked and drops it, and kubelet then restarts the whole pod.
regroup() {
	devices=/sys/fs/cgroup/devices
	for group in "$devices"/kubepods.slice/*/cri-containerd-*.scope "$devices"/kubepods.slice/*/*/cri-containerd-*.scope; do
		if [ -d "$group" ] && ! read -r _ <"$group/cgroup.procs"; then
			while read -r pid; do echo "$pid" >"$group/cgroup.procs"; done <"/sys/fs/cgroup/pids${group#"$devices"}/cgroup.procs" || true
		fi
	done 2>/dev/null
}

# restart UNIT: if it does not start, say why in the program's own words.
restart() {
	[ "$1" != containerd ] || regroup
	systemctl restart "$1" 2>/dev/null && return
	journalctl --no-pager -o cat -n 2 -t "$1" >&2
	echo "$1 does not start" >&2
	return 1
}

# label PATH...: give each the label that SELinux's policy has for its name. A new file has its folder's, and a moved one its old one.
label() { [ $# = 0 ] || [ ! -e /sys/fs/selinux/enforce ] || restorecon -i "$@" 8>&- || true; }

# missing_folders PATH: print those above it that do not exist.
missing_folders() {
	above=${1%/*}
	while [ -n "$above" ] && [ ! -d "$above" ]; do printf '%s\n' "$above" && above=${above%/*}; done
}

# put SOURCE TARGET: replace TARGET whole or not at all. The dot hides the copy from kubelet.
put() {
	[ -d "${2%/*}" ] || mkdir -p "${2%/*}"
	cp -p "$1" "${2%/*}/.${2##*/}.new"
	# Without a flag, uutils' sync flushes every file system, and hangs on a dead network mount.
	sync -d "${2%/*}/.${2##*/}.new"
	mv -f "${2%/*}/.${2##*/}.new" "$2"
}

# receive: check the tar stream on standard input against its own sums, then put each file in place, in order.
receive() {
	rm -rf "$run/stage" && mkdir "$run/stage"
	tar -xpmf - -C "$run/stage"
	[ ! -s "$run/stage/sums" ] || (cd "$run/stage" && sha256sum -c --quiet sums)
	set --
	while read -r _ path; do
		# shellcheck disable=SC2046 # the installer's paths hold no spaces
		[ ! -e /sys/fs/selinux/enforce ] || set -- "$@" $(missing_folders "/$path") "/$path"
		put "$run/stage/$path" "/$path"
	done <"$run/stage/sums"
	label "$@"
	rm -rf "$run/stage"
}

# stamp NAME VALUE: note that a piece of work is complete.
stamp() {
	printf '%s\n' "$2" >"$run/stamp"
	put "$run/stamp" "$stamps/$1"
}

# write_stamps ITEM...: write each item that reads stamp:NAME=VALUE.
write_stamps() {
	value stamp "$@" | while IFS= read -r pair; do stamp "${pair%%=*}" "${pair#*=}"; done
}

# note_made ITEM...: remember the content of each made:PATH, so that a later edit shows.
note_made() {
	paths=$(value made "$@")
	[ -n "$paths" ] || return 0
	(
		umask 077
		set -f
		rm -f "$run/made"
		{
			[ ! -e $made ] || paths=$paths awk 'BEGIN { split(ENVIRON["paths"], all); for (i in all) old[all[i]] } !($2 in old)' $made
			# shellcheck disable=SC2086 # the installer's paths hold no spaces
			sha256sum $paths 2>/dev/null || true
		} >"$run/made"
	)
	put "$run/made" $made
}

# restart_proxy: a kube-proxy that has lost its API server backs off twice, for up to a minute each time, before it lists Services again.
# Its rules stay while kubelet starts a new one, which lists them at once.
restart_proxy() {
	for id in $(timeout 15 ctr -n k8s.io containers list --quiet 'labels."io.kubernetes.container.name"==kube-proxy' 2>/dev/null); do
		timeout 15 ctr -n k8s.io tasks kill "$id" 2>/dev/null || true
	done
}

# before_kubeadm: kubeadm writes its files in place, and so through a link. Each link among them becomes a copy.
before_kubeadm() {
	static=/etc/kubernetes/manifests
	for output in $static/etcd.yaml $static/kube-apiserver.yaml $static/kube-controller-manager.yaml $static/kube-scheduler.yaml \
		/var/lib/kubelet/config.yaml /var/lib/kubelet/instance-config.yaml /var/lib/kubelet/kubeadm-flags.env; do
		[ -L "$output" ] || continue
		if [ -f "$output" ]; then put "$output" "$output"; else rm -f "$output"; fi
	done
}

# prune_documents: remove the files of earlier settings of the API server and the scheduler, which neither manifest names.
prune_documents() {
	for document in /etc/installer/api/*.yaml; do
		# grep gives 2 if a manifest is missing, and what that one named is then unknown.
		grep -qsF "$document" /etc/kubernetes/manifests/kube-apiserver.yaml /etc/kubernetes/manifests/kube-scheduler.yaml ||
			[ $? -ne 1 ] || rm -f "$document"
	done
}

# detours PATH...: print "link PATH TARGET" and "mount PATH" for each of the paths that is one.
detours() {
	for step; do [ ! -L "$step" ] || echo "link $step $(readlink "$step")"; done
	for step; do [ ! -d "$step" ] || { [ -L "$step" ] || echo "$step $(cd "$step" && pwd -P)"; }; done |
		awk 'NR == FNR { mounted[$5]; next } $2 in mounted { print "mount", $1 }' /proc/self/mountinfo -
}

# serving_certificate: print the file from which kubelet takes the certificate that it serves.
serving_certificate() {
	rotated=/var/lib/kubelet/pki/kubelet-server-current.pem
	if [ -e $rotated ] && grep -qs '^serverTLSBootstrap: true' /var/lib/kubelet/config.yaml; then echo $rotated; else echo "${rotated%/*}/kubelet.crt"; fi
}

# use_our_certificates: those that the installer has sent take the place of whichever ones kubelet has rotated to.
use_our_certificates() {
	ln -sfn /var/lib/kubelet/pki/kubelet-client-installer.pem /var/lib/kubelet/pki/kubelet-client-current.pem
	for part in crt key; do ln -sfn kubelet.$part /var/lib/kubelet/pki/kubelet-server.$part; done
	rm -f /var/lib/kubelet/pki/kubelet-server-current.pem
}

# point_signer: the controller manager signs only with a file of one certificate, so while ca.crt has two it gets a copy of the first.
point_signer() {
	manager=/etc/kubernetes/manifests/kube-controller-manager.yaml trusted=/etc/kubernetes/pki/ca.crt signer=/etc/kubernetes/pki/ca-signer.crt
	unfit=$signer fit=$trusted
	if [ "$(grep -c 'BEGIN CERTIFICATE' $trusted)" -gt 1 ]; then
		unfit=$trusted fit=$signer
		sed '/END CERTIFICATE/q' $trusted >"$run/signer"
		chmod 644 "$run/signer" && put "$run/signer" $signer
	fi
	if grep -qs "cluster-signing-cert-file=$unfit\$" $manager; then
		sed "s|\(cluster-signing-cert-file=\).*|\1$fit|" $manager >"$run/signer"
		chmod 600 "$run/signer" && put "$run/signer" $manager
	fi
	[ "$fit" = $signer ] || rm -f $signer
}

# wrong_sysctls: print each kernel setting that the pod network needs and does not have.
wrong_sysctls() {
	[ -e /etc/sysctl.d/99-zz-installer.conf ] || return 0
	while read -r key _ wanted; do
		case $key in net.*) ;; *) continue ;; esac
		file=/proc/sys/$(echo "$key" | tr . /) current=absent
		[ ! -e "$file" ] || current=$(cat "$file")
		[ "$current" = "$wanted" ] || echo "$key is $current"
	done </etc/sysctl.d/99-zz-installer.conf
}

# kubelet makes this folder as it starts the enforcer of NetworkPolicy, which has this table and this queue.
# shellcheck disable=SC2034 # two of the scripts use the queue
policy_mark=/run/installer-network-policies policy_table='inet kube-network-policies' policy_queue=97

# any_nft ARG...: run the host's nft, or else the one in kube-proxy's image.
any_nft() {
	if have nft; then nft "$@"; return; fi
	nft_image=$(ctr -n k8s.io images list --quiet | grep -m1 '^registry\.k8s\.io/kube-proxy:') &&
		timeout 40 ctr -n k8s.io run --rm --privileged --net-host "$nft_image" "installer-nft-$$" nft "$@" </dev/null
}

# clear_policy_rules: remove the table of an enforcer that has ended.
clear_policy_rules() {
	[ ! -d $policy_mark ] || { any_nft "add table $policy_table; delete table $policy_table" && rmdir $policy_mark; }
}

# end_schedule: stop a master's scheduled snapshots, and one that is being taken.
end_schedule() {
	[ -e /etc/systemd/system/installer-backup.timer ] || return 0
	rm -f "$stamps/backups" /var/lib/systemd/timers/stamp-installer-backup.timer
	systemctl disable --quiet --no-reload installer-backup.timer 2>/dev/null || true
	for unit in timer service; do systemctl stop installer-backup.$unit 2>/dev/null || true; done
	systemctl reset-failed installer-backup.service 2>/dev/null || true
}

# command_runs FOLDER: whether the operator's command, which outlives a killed run, has yet to end.
command_runs() { [ -e "$1/lock" ] && ! flock -ns "$1/lock" true; }

refuse_running_command() {
	command_runs "$1" || return 0
	echo "the command of an earlier run still runs here, in the process group $(cat "$1/pid"); wait for it, or end it" >&2
	exit 1
}

#!/bin/sh
# reboot.sh look [ask]: print which boot this is and how it goes, and change nothing. With ask, also whether another is needed.
# reboot.sh now BOOT_ID NODE FOLDER: reboot, unless that boot is over already. FOLDER is that of command.sh.
. ./lib.sh
# systemd may let a reboot wait for its inhibitors, and shows nothing of it meanwhile.
asked=/run/installer-rebooting
read -r boot </proc/sys/kernel/random/boot_id

# client: print the address that this login comes from. sudo hides it from its child.
client() {
	pid=$$
	while [ "${pid:-0}" -gt 1 ]; do
		tr '\0' '\n' <"/proc/$pid/environ" | awk -F '[= ]' '$1 == "SSH_CLIENT" { print "client", $2; found = 1 } END { exit !found }' && return
		pid=$(awk '$1 == "PPid:" { print $2 }' "/proc/$pid/status")
	done
}

# new_kernel: print a kernel that was installed since the boot. Debian leaves no other sign without unattended-upgrades.
new_kernel() {
	booted=$(awk '$1 == "btime" { print $2 }' /proc/stat)
	for kernel in /boot/vmlinu[xz]-*; do
		if [ -f "$kernel" ] && [ "$(stat -c %Z "$kernel")" -gt "$booted" ]; then echo "$kernel" && return; fi
	done
	return 1
}

needed() {
	for mark in /run/reboot-required /run/reboot-needed; do
		if [ -e $mark ]; then echo "yes $mark exists" && return; fi
	done
	if have zypper; then
		echo no
	elif have dnf && [ ! -e /etc/debian_version ]; then
		# Its exit code is the same for a reboot and for an error.
		case $(timeout 120 dnf --disablerepo='*' needs-restarting -r 2>&1 </dev/null) in
		*'Reboot is required'*) echo "yes dnf needs-restarting says so" ;;
		*'Reboot should not be necessary'*) echo no ;;
		*) echo "unknown dnf needs-restarting -r gives no answer; it is in the package dnf-plugins-core" ;;
		esac
	elif kernel=$(new_kernel); then
		echo "yes $kernel was installed since the boot"
	elif have dpkg; then
		echo no
	else
		echo "unknown it has none of dpkg, dnf and zypper"
	fi
}

running_api() {
	ids=$(timeout 1 ctr -n k8s.io containers list --quiet \
		"labels.\"io.kubernetes.pod.name\"==\"kube-apiserver-$1\",labels.\"io.cri-containerd.kind\"==container")
	[ -z "$ids" ] || timeout 1 ctr -n k8s.io tasks list | awk '$3 == "RUNNING" { print $1, $2 }' | grep -F "$ids" | cut -d ' ' -f 2
}

# stop_api: a shutdown would end etcd at the same time, and leave requests hanging. The API server turns unready 3 s before it
# stops listening, and would then wait a minute for its watches. All this fits in the 10 s that the next run allows it.
stop_api() {
	pids=$(running_api "$1" 2>/dev/null) || return 0
	[ -n "$pids" ] || return 0
	systemctl stop kubelet
	for pid in $pids; do kill "$pid" 2>/dev/null || true; done
	sleep 5
	for pid in $pids; do ! grep -qsx kube-apiserver "/proc/$pid/comm" || kill -9 "$pid" 2>/dev/null || true; done
}

case $1 in
look)
	echo "boot $boot"
	state=$(systemctl is-system-running 2>/dev/null || true)
	[ -z "$(find $asked -mmin -10 2>/dev/null)" ] || state=stopping
	echo "state $state"
	for unit in containerd kubelet; do echo "unit $unit $(systemctl is-active $unit 2>/dev/null || true)"; done
	client 2>/dev/null || true
	[ "${2:-}" != ask ] || echo "needed $(needed)"
	echo end
	;;
now)
	[ "$boot" = "$2" ] || exit 0
	refuse_running_command "$4/command"
	# A run that is killed now must not leave the host with no kubelet and no reboot.
	trap '' HUP PIPE
	[ ! -e /etc/kubernetes/manifests/kube-apiserver.yaml ] || stop_api "$3"
	: >$asked
	if ! said=$(systemctl reboot 2>&1); then
		rm -f $asked
		systemctl start kubelet || true
		echo "systemctl reboot failed: $said" >&2
		exit 1
	fi
	;;
esac

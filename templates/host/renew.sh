#!/bin/sh
# renew.sh NODE: renew this master's certificates if it is their time, and approve those that kubelets have asked for.
set -eu
node=$1 run=/run/installer restarts=/run/installer-renew failed=0
[ -e /etc/installer/done/started ] && [ ! -e /etc/installer/done/wiping ] || exit 0

vip() { /usr/local/bin/installer-vip "$1" --config /etc/installer/renewal.json; }

# lock: take the lock of the installer's runs, or fail. A run that comes meanwhile waits for 20 seconds.
lock() {
	mkdir -p $run && chmod 700 $run
	exec 9>>$run/lock 8>>$run/work
	# A run that ends removes the folder. The second lock is that of a command which has outlived its run.
	flock -n 9 && [ "$(readlink /proc/$$/fd/9)" = $run/lock ] && flock -n 8 &&
		echo "the timer that renews the certificates on $node" >$run/holder
}

# running POD: print its container that runs.
running() {
	tasks=$(timeout 5 ctr -n k8s.io tasks list) || return
	ids=$(timeout 5 ctr -n k8s.io containers list --quiet \
		"labels.\"io.kubernetes.pod.name\"==\"$1-$node\",labels.\"io.cri-containerd.kind\"==container") || return
	for id in $ids; do
		if echo "$tasks" | grep -q "^$id .*RUNNING"; then echo "$id"; fi
	done
}

# restart_noted: end the pods that hold an old certificate. kubelet starts them again.
restart_noted() {
	systemctl is-active --quiet kubelet || { echo "kubelet does not run, so the pods keep their old certificates for now" && return 1; }
	ended='' pods=''
	for pod in $(sort -u $restarts | xargs); do
		old=$(running "$pod") || return
		for id in $old; do
			timeout 5 ctr -n k8s.io tasks kill "$id" || return
			ended="$ended $id" pods="$pods $pod"
		done
	done
	rm -f $restarts
	deadline=$(($(date +%s) + 6))
	for pod in $pods; do
		until new=$(running "$pod") && [ -n "$new" ] && ! echo "$ended" | grep -qF "$new"; do
			# kubelet backs off from a pod that has exited before, until it starts anew itself.
			[ "$(date +%s)" -lt "$deadline" ] || { systemctl try-restart --no-block kubelet && return; } || return
			sleep 0.5
		done
	done
}

due=$(vip due) || failed=1
if [ -n "$due" ] || [ -e $restarts ]; then
	if lock; then
		vip renew || failed=1
		[ ! -e $restarts ] || restart_noted || failed=1
	else
		echo "the installer is at work on this host, so the renewal waits"
	fi
	exec 9>&- 8>&-
fi
vip approve || failed=1
exit $failed

#!/bin/sh
# restore.sh set-aside NODE IP ETCD_DIR ASIDE_DIR: stop the control plane, move its data away, and take the new records.
# restore.sh seed NODE IP ETCD_DIR ASIDE_DIR EPOCH IMAGE PEER_URL TOKEN [SNAPSHOT]: the same, and put a one-member etcd
#   in its place, made from the snapshot or else from this master's own database.
# restore.sh clear FOLDER: make an empty folder for the snapshot.
# The records and keys are on standard input. Each can run again after a failure at any point.
. ./lib.sh
if [ "$1" = clear ]; then
	rm -rf "$2"
	mkdir -p "$2"
	exec chmod 700 "$2"
fi
node=$2 ip=$3 etcd=$4 aside=$5
manifests=/etc/kubernetes/manifests

runs() { ctr -n k8s.io tasks list | grep -qE "^$1 .* (RUNNING|PAUSED)"; }

# end NAME SIGNAL: end the container of a static pod, and kill it if that takes ten seconds.
end() {
	pod="labels.\"io.kubernetes.pod.namespace\"==kube-system,labels.\"io.kubernetes.pod.name\"==\"$1-$node\""
	ids=$(ctr -n k8s.io containers list --quiet "$pod,labels.\"io.kubernetes.container.name\"==\"$1\"")
	for id in $ids; do
		signal=$2 tries=0
		while runs "$id"; do
			[ $tries -lt 50 ] || signal=KILL
			[ $tries -lt 300 ] || { echo "the container of $1 does not stop" >&2 && exit 1; }
			[ $((tries % 50)) != 0 ] || ctr -n k8s.io tasks kill --signal "SIG$signal" "$id" 2>/dev/null || true
			tries=$((tries + 1))
			sleep 0.2
		done
	done
}

stop_control_plane() {
	if [ -d "$etcd/member" ] && [ ! -d "$aside" ]; then
		# The old data can be read only with the keys of its time.
		rm -rf "$aside.new"
		(umask 077 && mkdir -p "$aside.new")
		for path in /etc/kubernetes/pki $manifests /etc/installer/cluster.json; do [ ! -e "$path" ] || cp -a "$path" "$aside.new/"; done
		sync -f "$aside.new"
		mv "$aside.new" "$aside"
	fi
	rm -f "$stamps/started"
	end_schedule
	# Without its configuration kubelet stays stopped, also after a reboot, until kubeadm starts the master anew.
	rm -f /var/lib/kubelet/config.yaml
	[ ! -e /etc/systemd/system/kubelet.service ] || systemctl stop kubelet
	for name in kube-apiserver kube-controller-manager kube-scheduler etcd; do rm -f "$manifests/$name.yaml"; done
	sync -f /etc
	# Containers outlive containerd, and only containerd can end them.
	[ -e "$stamps/system" ] || return 0
	systemctl start containerd
	for name in kube-apiserver kube-controller-manager kube-scheduler; do end $name KILL; done
	end etcd TERM
	# Pods learn the node's address, and where the API's name leads, only as they start.
	if [ -e /etc/installer/kubeadm.yaml ] && ! grep advertiseAddress: /etc/installer/kubeadm.yaml | grep -qwF "$ip"; then
		systemctl kill --signal=KILL kubepods.slice 2>/dev/null || true
	fi
}

# The data leaves etcd's sight in one rename, and is removed there only once its copy is whole.
move_data() {
	[ ! -d "$etcd/member" ] || mv -T "$etcd/member" "$etcd/replaced-$(date +%s)-$$"
	for old in "$etcd"/replaced-*; do
		[ -d "$old" ] || continue
		if [ ! -d "$aside/${old##*/}" ]; then
			(umask 077 && mkdir -p "$aside")
			rm -rf "$aside/partial"
			cp -al "$old" "$aside/partial" 2>/dev/null || { rm -rf "$aside/partial" && cp -a "$old" "$aside/partial"; }
			sync -f "$aside"
			mv "$aside/partial" "$aside/${old##*/}"
		fi
		mv -T "$old" "$etcd/restore-trash-$$"
		rm -rf "$etcd/restore-trash-$$"
	done
}

forget() {
	ctr -n k8s.io tasks delete --force installer-restore || true
	ctr -n k8s.io containers delete installer-restore || true
	ctr -n k8s.io snapshots delete installer-restore || true
} >/dev/null 2>&1

# in_image COMMAND...: etcd's image has no shell.
in_image() {
	forget
	ctr -n k8s.io run --rm --mount "type=bind,src=$etcd,dst=/data,options=rbind:rw" \
		--mount "type=bind,src=${source%/*},dst=/source,options=rbind:ro" "$image" installer-restore "$@" </dev/null
}

build() {
	grep -qE '/configmaps/kube-(system/kubeadm-config|public/installer-masters)' "$source" ||
		{ echo "$source holds no cluster that was ever installed; use another master's data, or a backup" >&2 && exit 1; }
	# Some images of etcd 3.5 lack etcdutl, and their etcdctl does the same.
	tool=etcdutl
	in_image etcdutl version >/dev/null 2>&1 || tool=etcdctl
	status=$(in_image $tool snapshot status --write-out json "/source/${source##*/}")
	revision=$(echo "$status" | sed -n 's/.*"revision":\([0-9]*\).*/\1/p')
	# Clients must never see a revision twice. A fixed bump would repeat them if one backup were restored twice,
	# so the new revision is the time in microseconds, unless the clock is wrong.
	bump=$((epoch * 1000000 - ${revision:?}))
	[ $bump -gt 0 ] || bump=1000000000
	in_image $tool snapshot restore "/source/${source##*/}" --data-dir /data/restore-partial --name "$node" \
		--initial-cluster "$node=$peer" --initial-advertise-peer-urls "$peer" --initial-cluster-token "$token" \
		--bump-revision $bump --mark-compacted "$@"
	sync -f "$etcd"
	mv -T "$etcd/restore-partial" "$built"
}

if [ "$1" = set-aside ]; then
	stop_control_plane
	move_data
	forget
	rm -rf "$etcd"/restore-*
	receive
	exit 0
fi

epoch=$6 image=$7 peer=$8 token=$9 snapshot=${10:-}
built=$etcd/restore-$epoch
if [ "$(cat "$stamps/seeded" 2>/dev/null)" != "$epoch" ]; then
	[ -d "$etcd" ] || (umask 077 && mkdir -p "$etcd")
	if [ ! -d "$built" ]; then
		forget
		rm -rf "$etcd"/restore-*
		if [ -n "$snapshot" ]; then
			# Nothing stops until the snapshot has proved good.
			source=$snapshot
			build
		else
			stop_control_plane
			source=$etcd/member/snap/db
			build --skip-hash-check
		fi
	fi
	stop_control_plane
	receive
	if [ -d "$built/member" ]; then
		move_data
		mv -T "$built/member" "$etcd/member"
	fi
	# kubeadm's preflight would refuse a folder with data, and is skipped where etcd has a manifest.
	mkdir -p $manifests
	echo '# kubeadm replaces this.' >$manifests/etcd.yaml
	sync -f "$etcd" $manifests
	stamp seeded "$epoch"
fi
rm -rf "$etcd"/restore-*
[ -z "$snapshot" ] || rm -rf "${snapshot%/*}"

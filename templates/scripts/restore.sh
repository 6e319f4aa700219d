#!/bin/sh
# restore.sh set-aside NODE IP ETCD_DIR ASIDE_DIR: stop the control plane, move its data away, and take the new records.
# restore.sh examine NODE IP ETCD_DIR ASIDE_DIR EPOCH IMAGE SNAPSHOT: print etcd's status of the snapshot, as JSON. If SNAPSHOT
#   is empty, stop the control plane and examine this master's own database. The status is {} if the new data is built already.
# restore.sh seed NODE IP ETCD_DIR ASIDE_DIR EPOCH IMAGE SNAPSHOT PEER_URL TOKEN BUMP: as set-aside, and put a one-member etcd
#   in its place, made from what was examined.
# restore.sh clear FOLDER: make an empty folder for the snapshot.
# For set-aside and seed, the records and keys are on standard input. Each can run again after a failure at any point.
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

# on_source COMMAND FLAG...: some images of etcd 3.5 lack etcdutl, and their etcdctl does the same.
on_source() {
	tool=etcdutl command=$1
	shift
	if ! said=$(in_image etcdutl version 2>&1); then
		case $image in
		*:3.5.*) tool=etcdctl ;;
		*) printf '%s\n' "$said" "etcdutl does not run from $image; if the image lacks it, as those before 3.6.5 may, name a later one in spec.versions.etcd" >&2 && exit 1 ;;
		esac
	fi
	in_image $tool snapshot "$command" "/source/${source##*/}" "$@"
}

build() {
	on_source restore --data-dir /data/restore-partial --name "$node" \
		--initial-cluster "$node=$peer" --initial-advertise-peer-urls "$peer" --initial-cluster-token "$token" \
		--bump-revision "$bump" --mark-compacted "$@"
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

epoch=$6 image=$7 snapshot=$8
built=$etcd/restore-$epoch source=${snapshot:-$etcd/member/snap/db}
seeded() { [ "$(cat "$stamps/seeded" 2>/dev/null)" = "$epoch" ]; }

if [ "$1" = examine ]; then
	if seeded || [ -d "$built" ]; then echo '{}' && exit 0; fi
	[ -d "$etcd" ] || (umask 077 && mkdir -p "$etcd")
	forget
	rm -rf "$etcd"/restore-*
	# With a snapshot, nothing stops until that has proved good.
	[ -n "$snapshot" ] || stop_control_plane >&2
	grep -qE '/configmaps/kube-(system/kubeadm-config|public/installer-masters)' "$source" ||
		{ echo "$source holds no cluster that was ever installed; use another master's data, or a backup" >&2 && exit 1; }
	on_source status --write-out json
	exit 0
fi

peer=$9 token=${10} bump=${11}
if ! seeded; then
	if [ ! -d "$built" ]; then
		# A database that was never sent as a snapshot ends with no hash.
		if [ -n "$snapshot" ]; then build; else build --skip-hash-check; fi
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

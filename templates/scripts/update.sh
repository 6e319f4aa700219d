#!/bin/sh
# update.sh ACTION FOLDER NODE [KIND:VALUE]...: change a running host so that the change can be taken back.
#   begin    keep each file:PATH as it is, mark each part:NAME as changing, and note the update's way:WAY back;
#            note pods:restart; each reload:POD restarts whenever files change, and so does each watch:POD=PATH if that file
#            is among them; each save:PATH is also copied to FOLDER/replaced, for good; then take the repaired files on standard input
#   journal  print what begin has noted, if an update is under way, and change nothing
#   run      do the tasks of the function task, in the order that the installer has chosen
#   commit   forget the kept files, note each made:PATH, write each stamp:NAME=VALUE, and let kubelet collect each unpin:IMAGE
#   look     print how kubelet and the static pods are, and change nothing
. ./lib.sh
action=$1 folder=$2 node=$3
shift 3
kept=$folder/previous
manifests=/etc/kubernetes/manifests
# Each line of this file names a container and the sum of the manifest that it was made from.
known=$folder/containers

pods() {
	for pod in etcd kube-apiserver kube-controller-manager kube-scheduler installer-vip; do
		[ ! -e "$manifests/$pod.yaml" ] || echo "$pod"
	done
}

containers() {
	systemctl is-active --quiet containerd || return 0
	timeout 15 ctr -n k8s.io containers list --quiet "labels.\"io.kubernetes.pod.name\"==\"$1-$node\",labels.\"io.cri-containerd.kind\"==container"
}

sum_of() { sha256sum "$1" 2>/dev/null | cut -c 1-64; }
made_from() { sum_of "$manifests/$1.yaml"; }

# describe POD: print "container ID running|ended new|known|stale" for each of its containers.
describe() {
	ids=$(containers "$1") sum=$(made_from "$1")
	tasks=$(timeout 5 ctr -n k8s.io tasks list 2>/dev/null || true)
	for id in $ids; do
		state=ended age=new
		if echo "$tasks" | grep -q "^$id .*RUNNING"; then state=running; fi
		if grep -qs "^$id " "$known"; then age=known; fi
		if grep -s "^$id " "$known" | grep -qv " $sum\$"; then age=stale; fi
		echo "container $id $state $age"
	done
}

# briefly CHECK: wait up to a minute. The installer judges what came of it.
briefly() {
	deadline=$(($(date +%s) + 60))
	until "$1" || [ "$(date +%s)" -gt "$deadline" ]; do sleep 0.3; done
}

api_has_ended() { ! describe kube-apiserver | grep -q ' running '; }
etcd_has_started() { describe etcd | grep -q ' new$\| running known$'; }

stop_api() {
	rm -f "$manifests/kube-apiserver.yaml"
	briefly api_has_ended
}

# note_containers: before a manifest changes, so that its old container cannot pass for the new one.
note_containers() {
	touch "$known"
	for pod in $(pods); do
		for id in $(containers "$pod"); do grep -q "^$id " "$known" || echo "$id $(made_from "$pod")" >>"$known"; done
	done
}

# end_noted POD...: end the containers that ran before the change. kubelet makes new ones.
end_noted() {
	for pod; do
		for id in $(containers "$pod"); do
			grep -q "^$id " "$known" || continue
			echo "$id outdated" >>"$known"
			ctr -n k8s.io tasks kill "$id" 2>/dev/null || true
		done
	done
}

# reload_watchers: add to the pods that restart those whose file a hook's script has changed.
reload_watchers() {
	[ -e "$kept/watch" ] || return 0
	while IFS='=' read -r pod path; do
		[ "$(sum_of "$path")" = "$(sum_of "$kept/files$path")" ] || echo "$pod" >>"$kept/reload"
	done <"$kept/watch"
}
stale_have_ended() { ! for pod in $(pods); do describe "$pod"; done | grep -q ' running stale$'; }

restart_kubelet() {
	systemctl stop kubelet
	# This zeroes systemd's count of restarts, which tells the installer of a crash loop.
	systemctl reset-failed kubelet 2>/dev/null || true
	# A Node's reports are dated in whole seconds, so the old kubelet's last must not share one with the new one's start.
	stopped=$(date +%s)
	while [ "$(date +%s)" = "$stopped" ]; do sleep 0.05; done
	date +%s >"$folder/restarted"
	systemctl start kubelet
}

keep() {
	if grep -qxF "$1" "$kept/list"; then return 0; fi
	mkdir -p "$kept/files${1%/*}"
	[ ! -e "$1" ] || cp -p "$1" "$kept/files$1"
	echo "$1" >>"$kept/list"
}

put_back() { if [ -e "$kept/files$1" ]; then put "$kept/files$1" "$1"; label "$1"; else rm -f "$1"; fi; }

finish() {
	rm -f "$stamps/updating" && sync -f "$stamps"
	rm -rf "$kept"
	prune_documents
}

# task NAME VALUE
task() {
	case $1 in
	require-open) [ -e "$stamps/updating" ] || exit 0 ;;
	require-kept) [ -e "$kept/list" ] || { echo "the old files are no longer in $kept" >&2 && exit 1; } ;;
	receive) receive ;;
	stamp) stamp "${2%%=*}" "${2#*=}" ;;
	sync) sync -f /etc/kubernetes /var/lib/kubelet ;;
	finish) finish ;;
	put-back) put_back "$2" ;;
	note-containers) note_containers ;;
	forget-containers) [ -e "$stamps/updating" ] || rm -f "$known" ;;
	reload-watchers) reload_watchers ;;
	note-reloaded) [ ! -s "$kept/reload" ] || note_containers ;;
	reload) if grep -qsxF "$2" "$kept/reload"; then end_noted "$2"; fi ;;
	end) end_noted "$2" ;;
	await-ended) briefly stale_have_ended ;;
	stop-api) stop_api ;;
	stop-api-until-etcd-starts) etcd_has_started || stop_api ;;
	start-api) [ ! -e "$kept/files$manifests/kube-apiserver.yaml" ] || put_back "$manifests/kube-apiserver.yaml" ;;
	await-etcd) briefly etcd_has_started ;;
	etcd-image)
		sed "s|^\( *image: \).*/etcd:.*|\1$2|" "$manifests/etcd.yaml" >"$run/etcd.yaml"
		chmod 600 "$run/etcd.yaml" && put "$run/etcd.yaml" "$manifests/etcd.yaml"
		;;
	make-etcd) phase etcd local ;;
	make-control-plane)
		phase control-plane all
		point_signer
		;;
	point-signer) point_signer ;;
	make-master-kubelet) phase kubelet-start ;;
	make-worker-kubelet)
		before_kubeadm
		# kubeadm copies the old file first, and fails without one.
		[ -e /var/lib/kubelet/config.yaml ] || : >/var/lib/kubelet/config.yaml
		kubeadm upgrade node phase kubelet-config
		;;
	remove) rm -f "$2" ;;
	free-vip)
		# In its link mode lvscare makes the VIP an address of the host, which would hide the route to it.
		vip=$(sed -n 's/.*"vip": "\(.*\)".*/\1/p' /etc/installer/vip/config.json)
		ip address flush dev lvscare to "$vip" 2>/dev/null || true
		;;
	unprepare)
		systemctl disable --quiet --now installer-hosts.path 2>/dev/null || true
		[ ! -e /etc/installer/prepare.sh ] || [ ! -e /etc/installer/host.env ] || sh /etc/installer/prepare.sh undo
		;;
	use-client) use_our_certificates ;;
	try-vip) installer-vip sync --config /etc/installer/vip/config.json ;;
	reload-units) systemctl daemon-reload ;;
	restart-containerd) restart containerd || true ;;
	stop-kubelet) systemctl stop kubelet ;;
	restart-kubelet) restart_kubelet ;;
	*) echo "update.sh has no task $1" >&2 && exit 1 ;;
	esac
}

phase() { before_kubeadm; kubeadm init phase "$@" --config /etc/installer/kubeadm-local.yaml; }

case $action in
begin)
	[ -e "$stamps/updating" ] || rm -rf "$kept" "$known"
	mkdir -p "$kept" && chmod 700 "$kept" && touch "$kept/list"
	note_containers
	for path in $(value file "$@"); do keep "$path"; done
	for name in $(value part "$@"); do keep "$stamps/$name"; done
	[ "$(value pods "$@")" != restart ] || touch "$kept/restart-pods"
	value reload "$@" >"$kept/reload"
	value watch "$@" >"$kept/watch"
	for path in $(value save "$@"); do
		[ -s "$path" ] || continue
		(umask 077 && mkdir -p "$folder/replaced")
		cp -p "$path" "$folder/replaced/${path##*/}.$(sha256sum <"$path" | cut -c 1-12)"
	done
	sync -f "$kept"
	# From here on the update may restart programs, also to take itself back, and must not do so onto damaged files.
	receive
	stamp updating "$(value way "$@")"
	# The version stays in front, since it tells a later run whether the node must be drained.
	# A hook's stamp covers its files, which may be secret.
	(
		umask 077 && rm -f "$run/stamp"
		for name in $(value part "$@"); do stamp "$name" "$(cat "$stamps/$name" 2>/dev/null) changing"; done
		rm -f "$run/stamp"
	)
	;;
journal)
	[ -e "$stamps/updating" ] || exit 0
	echo open
	[ ! -e "$kept/restart-pods" ] || echo restart-pods
	[ ! -e "$kept/list" ] || sed 's/^/file /' "$kept/list"
	;;
run)
	for next; do task "${next%%:*}" "${next#*:}"; done
	;;
commit)
	note_made "$@"
	write_stamps "$@"
	for image in $(value unpin "$@"); do ctr -n k8s.io images label "$image" io.cri-containerd.pinned= >/dev/null || true; done
	finish
	;;
look)
	for property in ActiveState NRestarts; do echo "kubelet $(systemctl show -p $property kubelet | tr '=' ' ')"; done
	echo "kubelet Restarted $(cat "$folder/restarted" 2>/dev/null || true)"
	[ ! -e /etc/kubernetes/pki/apiserver.crt ] || echo "certificate $(base64 -w0 /etc/kubernetes/pki/apiserver.crt)"
	for pod in $(pods); do
		echo "pod $pod"
		sed -n 's/^ *- --\(bind-address\|secure-port\)=/\1 /p' "$manifests/$pod.yaml"
		describe "$pod"
	done
	;;
esac

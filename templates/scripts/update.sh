#!/bin/sh
# update.sh ACTION FOLDER NODE [KIND:VALUE]...: change a running host so that the change can be taken back.
#   begin   keep each file:PATH as it is, mark each part:NAME as changing, and note the update as way:back or way:none;
#           with pods:restart, every restart of kubelet in this update first ends the static pods;
#           each reload:POD restarts whenever files change, and so does each watch:POD=PATH if that file is among them;
#           each save:PATH is also copied to FOLDER/replaced, for good; then take the repaired files on standard input
#   apply   take the files on standard input; make each part:NAME again; set etcd:IMAGE; use client:new; try:vip; restart:kubelet
#   resume  restart what an interrupted update may have changed
#   commit  forget the kept files, note each made:PATH, write each stamp:NAME=VALUE, and let kubelet collect each unpin:IMAGE
#   undo    put the kept files back
#   renew   take the certificates on standard input, restart what does not reload them, and write each stamp:NAME=VALUE
#   look    print how kubelet and the static pods are, and change nothing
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

# An API server without its etcd leaves requests hanging: those of clients, and the one that kubelet makes before it
# starts the new etcd. So it is stopped while etcd restarts.
etcd_restarts() { grep -qxF "$manifests/etcd.yaml" "$kept/list"; }

stop_api() {
	etcd_restarts || return 0
	rm -f "$manifests/kube-apiserver.yaml"
	briefly api_has_ended
}

start_api() {
	etcd_restarts || return 0
	briefly etcd_has_started
	[ ! -e "$kept/files$manifests/kube-apiserver.yaml" ] || put "$kept/files$manifests/kube-apiserver.yaml" "$manifests/kube-apiserver.yaml"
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

# reload POD...: restart those that read a file which this update replaces. kubelet notices only a new manifest.
reload() {
	for wanted; do
		if grep -qsxF "$wanted" "$kept/reload"; then end_noted "$wanted"; fi
	done
}
reload_all_but_etcd() { reload kube-apiserver kube-controller-manager kube-scheduler; }
# reload_watchers: add the pods whose file a hook's script has changed.
reload_watchers() {
	[ -e "$kept/watch" ] || return 0
	while IFS='=' read -r pod path; do
		[ "$(sum_of "$path")" = "$(sum_of "$kept/files$path")" ] || echo "$pod" >>"$kept/reload"
	done <"$kept/watch"
}
stale_have_ended() { ! for pod in $(pods); do describe "$pod"; done | grep -q ' running stale$'; }

# A kubelet of another minor replaces every static pod, but only some seconds after it has reported, and it starts the
# new containers while the old ones hold the ports. Ended here, they go in order, and cannot pass for the new ones.
end_pods() {
	[ -e "$kept/restart-pods" ] || return 0
	systemctl stop kubelet
	end_noted installer-vip kube-controller-manager kube-scheduler kube-apiserver
	briefly stale_have_ended
	end_noted etcd
	briefly stale_have_ended
}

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

restart_kept() {
	systemctl daemon-reload
	if grep -q '^/etc/containerd/\|/bin/containerd$' "$kept/list"; then
		restart containerd || true
	fi
	end_pods
	# A kubelet that was long without its API server also takes a minute to report again, unless it starts anew.
	restart_kubelet
}

keep() {
	if grep -qxF "$1" "$kept/list"; then return 0; fi
	mkdir -p "$kept/files${1%/*}"
	[ ! -e "$1" ] || cp -p "$1" "$kept/files$1"
	echo "$1" >>"$kept/list"
}

# An installer's certificate takes the place of whichever one kubelet has rotated to.
use_new_client_certificate() {
	ln -sfn /var/lib/kubelet/pki/kubelet-client-installer.pem /var/lib/kubelet/pki/kubelet-client-current.pem
}

phase() { kubeadm init phase "$@" --config /etc/installer/kubeadm-local.yaml; }

make_kubelet_config() {
	# A master's phase starts kubelet, and a worker's needs the VIP.
	if [ -e /etc/installer/kubeadm-local.yaml ]; then
		end_pods
		phase kubelet-start
	else
		# kubeadm copies the old file first, and fails without one.
		[ -e /var/lib/kubelet/config.yaml ] || : >/var/lib/kubelet/config.yaml
		kubeadm upgrade node phase kubelet-config
		end_pods
	fi
}

case $action in
begin)
	[ -e "$stamps/updating" ] || rm -rf "$kept" "$known"
	mkdir -p "$kept" && chmod 700 "$kept" && touch "$kept/list"
	note_containers
	for path in $(value file "$@"); do keep "$path"; done
	for name in $(value part "$@"); do keep "$stamps/$name"; done
	if etcd_restarts; then keep "$manifests/kube-apiserver.yaml"; fi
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
apply)
	receive
	reload_watchers
	# A container that started since the update began has read the old files too.
	[ ! -s "$kept/reload" ] || note_containers
	[ "$(value client "$@")" != new ] || use_new_client_certificate
	# The VIP's pod runs on if it cannot program the kernel, and this says so.
	[ "$(value try "$@")" != vip ] || installer-vip sync --config /etc/installer/vip/config.json
	parts=" $(value part "$@" | tr '\n' ' ')"
	makes() { case $parts in *" $1 "*) ;; *) return 1 ;; esac }
	if makes kubelet-config; then make_kubelet_config; fi
	stop_api
	image=$(value etcd "$@")
	if [ -n "$image" ]; then
		sed "s|^\( *image: \).*/etcd:.*|\1$image|" "$manifests/etcd.yaml" >"$run/etcd.yaml"
		chmod 600 "$run/etcd.yaml" && put "$run/etcd.yaml" "$manifests/etcd.yaml"
	fi
	if makes etcd; then phase etcd local; fi
	reload etcd
	if makes control-plane; then
		if etcd_restarts; then briefly etcd_has_started; fi
		phase control-plane all
	else
		start_api
	fi
	reload_all_but_etcd
	sync -f /etc/kubernetes /var/lib/kubelet
	[ "$(value restart "$@")" != kubelet ] || restart_kubelet
	;;
resume)
	[ -e "$stamps/updating" ] || exit 0
	reload_watchers
	if etcd_restarts; then
		etcd_has_started || stop_api
		reload etcd
		start_api
	else
		restart_kept
	fi
	reload_all_but_etcd
	;;
commit)
	note_made "$@"
	write_stamps "$@"
	for image in $(value unpin "$@"); do ctr -n k8s.io images label "$image" io.cri-containerd.pinned= >/dev/null || true; done
	rm -f "$stamps/updating" && sync -f "$stamps"
	rm -rf "$kept"
	;;
undo)
	[ -e "$stamps/updating" ] || exit 0
	note_containers
	stop_api
	while read -r path; do
		if [ "$path" = "$manifests/kube-apiserver.yaml" ] && etcd_restarts; then continue; fi
		if [ -e "$kept/files$path" ]; then put "$kept/files$path" "$path"; else rm -f "$path"; fi
	done <"$kept/list"
	reload etcd
	reload_all_but_etcd
	restart_kept
	start_api
	rm -f "$stamps/updating" && sync -f "$stamps"
	rm -rf "$kept"
	;;
renew)
	stamp certificates changing
	[ -e "$stamps/updating" ] || rm -f "$known"
	note_containers
	receive
	use_new_client_certificate
	# etcd and the API server reload their certificates. These two hold theirs in kubeconfigs, which they read once.
	end_noted kube-controller-manager kube-scheduler
	restart_kubelet
	write_stamps "$@"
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

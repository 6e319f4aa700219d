#!/bin/sh
# seal-etcd.sh NODE PEER_URL: keep this master's etcd from ever starting without its data, and restart nothing.
# etcd reads these flags only when it has no data. Told to join a cluster in which it knows nobody else, it exits.
. ./lib.sh
manifest=/etc/kubernetes/manifests/etcd.yaml

# kubelet replaces a static pod whose UID changes, and takes that from the manifest's content unless it is stated.
# Within one pod, new flags wait for the container's next start.
uid=
tasks=$(ctr -n k8s.io tasks list)
for id in $(ctr -n k8s.io containers list --quiet "labels.\"io.kubernetes.pod.name\"==\"etcd-$1\",labels.\"io.cri-containerd.kind\"==container"); do
	if echo "$tasks" | grep -qE "^$id .* (RUNNING|PAUSED)"; then
		uid=$(ctr -n k8s.io containers info "$id" | grep -om1 '"io.kubernetes.pod.uid": *"[^"]*"' | cut -d '"' -f 4)
		: "${uid:?the pod of the running etcd has no UID}"
	fi
done

(umask 077 && awk -v member="$1=$2" -v uid="$uid" '
	/^ *- --initial-cluster-state=/ || uid != "" && /^  uid:/ { next }
	/^ *- --initial-cluster=/ { sub(/=.*/, ""); print $0 "=" member; print $0 "-state=existing"; sealed = 1; next }
	{ print }
	/^metadata:/ && uid != "" { print "  uid: \"" uid "\"" }
	END { exit !sealed }' $manifest >"$run/sealed.yaml") || { echo "$manifest has no --initial-cluster flag" >&2 && exit 1; }
put "$run/sealed.yaml" $manifest
note_made made:$manifest

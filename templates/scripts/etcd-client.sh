#!/bin/sh
# etcd-client.sh [restart]: put the files for an external etcd in place, and restart the API server if its CA is new.
. ./lib.sh
[ "${1:-}" != restart ] || stamp stale-etcd-ca yes
receive
[ "${1:-}" = restart ] || exit 0

runs() { ctr -n k8s.io tasks list | grep -q "^$1 .*RUNNING"; }
# ends ID SIGNAL: an API server waits a minute for its watches to close, which is longer than it needs.
ends() {
	ctr -n k8s.io tasks kill --signal "$2" "$1" 2>/dev/null || true
	for _ in 1 2 3 4 5 6 7 8 9 10; do
		runs "$1" || return 0
		sleep 1
	done
	return 1
}
# Pods outlive containerd, and only it can find them. kubelet starts the API server again.
systemctl start containerd
ids=$(ctr -n k8s.io containers list --quiet \
	'labels."io.kubernetes.container.name"==kube-apiserver,labels."io.kubernetes.pod.namespace"==kube-system')
for id in $ids; do
	ends "$id" SIGTERM || ends "$id" SIGKILL || { echo "the API server does not stop" >&2 && exit 1; }
done
rm -f "$stamps/stale-etcd-ca"

#!/bin/sh
# start-master.sh [stamp:NAME=VALUE | made:PATH]...: put a master's certificates and configs in place, and have kubeadm start its control plane.
. ./lib.sh
rm -f "$stamps/started" "$stamps/updating" "$stamps/keys"
receive
use_our_certificates
before_kubeadm

phase() { kubeadm init phase "$@" --config /etc/installer/kubeadm-local.yaml; }
preflight() {
	# shellcheck source=/dev/null
	. /etc/installer/host.env
	# kubeadm would take a disk of etcd's own for a folder with data.
	if [ -d "${ETCD_DIR:-}" ] && [ "$(ls -A "$ETCD_DIR/")" = lost+found ]; then
		set -- --ignore-preflight-errors "DirAvailable-$(printf %s "$ETCD_DIR" | tr / -)"
	fi
	phase preflight "$@"
}
[ -e /etc/kubernetes/manifests/etcd.yaml ] || [ -e /etc/kubernetes/manifests/kube-apiserver.yaml ] || preflight
phase etcd local
phase control-plane all
point_signer
phase kubelet-start
# After a restore the master still has its pods. kubelet starts this one again once it has an API.
restart_proxy
sync -f /etc/kubernetes /var/lib/kubelet
prune_documents
note_made "$@"
write_stamps "$@"
stamp untried yes
stamp started yes

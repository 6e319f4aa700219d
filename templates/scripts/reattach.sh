#!/bin/sh
# reattach.sh EPOCH known|unknown SUBNETS: fit this host to its Node as the restored cluster has it, if it has it.
. ./lib.sh
if [ "$2" = unknown ] || { [ -e "$stamps/pod-network" ] && [ "$(cat "$stamps/pod-network")" != "$3" ]; }; then
	# No pod may start with an address that the cluster can give to another node. kubelet registers only as it starts.
	rm -f /etc/cni/net.d/10-installer.conflist
	systemctl try-restart kubelet
fi
[ -e /etc/kubernetes/manifests/kube-apiserver.yaml ] || restart_proxy # A master's was restarted with its control plane.
stamp reattached "$1"

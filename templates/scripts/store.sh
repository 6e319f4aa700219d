#!/bin/sh
# store.sh PART: take kubeadm's configs on standard input, and have kubeadm store one part of the cluster again.
. ./lib.sh
receive
case $1 in
kubeadm-config)
	kubeadm init phase upload-config all --config /etc/installer/kubeadm.yaml
	# A new release may bring new RBAC rules.
	kubeadm init phase bootstrap-token --skip-token-print --config /etc/installer/kubeadm.yaml
	;;
*) kubeadm init phase addon "$1" --config /etc/installer/kubeadm-local.yaml ;;
esac

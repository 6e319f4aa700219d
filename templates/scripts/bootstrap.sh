#!/bin/sh
# bootstrap.sh [coredns]: store in the new cluster what makes it a kubeadm cluster, with CoreDNS and kube-proxy or CoreDNS alone.
. ./lib.sh
kubeadm init phase upload-config all --config /etc/installer/kubeadm.yaml
kubeadm init phase bootstrap-token --skip-token-print --config /etc/installer/kubeadm.yaml
kubeadm init phase addon "${1:-all}" --config /etc/installer/kubeadm-local.yaml

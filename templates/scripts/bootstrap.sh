#!/bin/sh
# Store in the new cluster what makes it a kubeadm cluster, with CoreDNS and kube-proxy.
. ./lib.sh
kubeadm init phase upload-config all --config /etc/installer/kubeadm.yaml
kubeadm init phase bootstrap-token --skip-token-print --config /etc/installer/kubeadm.yaml
kubeadm init phase addon all --config /etc/installer/kubeadm-local.yaml

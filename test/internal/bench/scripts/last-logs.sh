#!/bin/sh
# What a host can say about an install that failed.
journalctl --no-pager -n 25 -u kubelet -u containerd | cut -c -300
[ ! -e /etc/kubernetes/admin.conf ] || kubectl --kubeconfig /etc/kubernetes/admin.conf --request-timeout=3s get nodes,pods -A -o wide

#!/bin/sh
# nodes-ready.sh NODE...: on a master, return once each of these nodes exists and is Ready.
until kubectl --kubeconfig /etc/kubernetes/admin.conf wait --for=condition=Ready --timeout=30s node "$@"; do sleep 0.2; done

#!/bin/sh
# pod-tokens.sh KUBELET_DIR: print "POD_UID HEADER.CLAIMS" for each token that kubelet has given a pod, never its signature.
. ./lib.sh
for volumes in "$1"/pods/*/volumes/kubernetes.io~projected; do
	pod=${volumes%/volumes/*}
	# A pod may go at any moment.
	grep -rshoE '^eyJ[A-Za-z0-9_-]*\.eyJ[A-Za-z0-9_-]*' "$volumes" | sed "s/^/${pod##*/} /"
done

#!/bin/sh
# import.sh [NAME ALIAS]: import the images on standard input, pinned against kubelet's collection.
. ./lib.sh
pinned=io.cri-containerd.pinned=pinned
ctr -n k8s.io images import --local --label "$pinned" - >/dev/null
if [ $# -eq 2 ]; then
	ctr -n k8s.io images tag --force "$1" "$2" >/dev/null
	ctr -n k8s.io images label "$2" "$pinned" >/dev/null
fi
# A power cut must not leave images that are listed but hollow.
# shellcheck source=/dev/null
[ ! -e /etc/installer/host.env ] || . /etc/installer/host.env
sync -f "${CONTAINERD_DIR:-/var/lib/containerd}" 2>/dev/null || sync -f /var/lib

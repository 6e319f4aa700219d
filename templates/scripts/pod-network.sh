#!/bin/sh
# pod-network.sh SUBNETS: put the CNI configuration on standard input in place.
. ./lib.sh
# A node that registers anew gets another subnet, which the old bridge and leases would refuse.
if [ -e "$stamps/pod-network" ] && [ "$(cat "$stamps/pod-network")" != "$1" ]; then
	ip link delete cni0 2>/dev/null || true
	rm -rf /var/lib/cni/networks/cbr0
fi
receive
stamp pod-network "$1"

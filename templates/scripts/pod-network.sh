#!/bin/sh
# pod-network.sh SUBNETS: put the CNI configuration on standard input in place.
. ./lib.sh
# flanneld writes this once its device and its NAT rules are in place.
timeout 300 sh -c 'until [ -s /run/flannel/subnet.env ]; do sleep 0.2; done' || { echo "flanneld has not set up this node" >&2 && exit 1; }
# A node that registers anew gets another subnet, which the old bridge and leases would refuse.
# The stamp alone may be damaged, and running pods would lose their bridge for that.
bridge_has() {
	for subnet in $(echo "$1" | tr , ' '); do
		{ ip -4 route show dev cni0 && ip -6 route show dev cni0; } 2>/dev/null | grep -qF "$subnet " || return 1
	done
}
if [ -e "$stamps/pod-network" ] && [ "$(cat "$stamps/pod-network")" != "$1" ] && ! bridge_has "$1"; then
	ip link delete cni0 2>/dev/null || true
	rm -rf /var/lib/cni/networks/cbr0
fi
receive
stamp pod-network "$1"

#!/bin/sh
# pod-path.sh FROM NAME SERVER...: ask each DNS server for NAME as a pod on this host would.
# Prints "answered SERVER" or "silent SERVER" for each, "setting TEXT" for a kernel setting that pods cannot do without,
# and "network PATH" for a file that takes the place of the installer's pod network.
# Prints "broken PROGRAM" for one that a new pod needs and that does not answer.
# Where an enforcer of NetworkPolicy has started, "enforcer STATE" says whether it has its rules and reads their queue.
#   FROM is pod:UID, a running pod; subnet:CIDR, a namespace on the pod network's bridge that lasts as long as this script;
#   or host:, the host's own network.
. ./lib.sh
from=$1 name=$2
shift 2
wrong_sysctls | sed 's/^/setting /'
if [ -d $policy_mark ] && [ "${from%%:*}" != pod ]; then
	if ! tables=$(any_nft list tables); then
		echo "enforcer unknown"
	elif ! echo "$tables" | grep -qxF "table $policy_table"; then
		echo "enforcer ruleless"
	elif grep -qs "^ *$policy_queue " /proc/net/netfilter/nfnetlink_queue; then
		echo "enforcer works"
	else
		echo "enforcer stopped"
	fi
fi

# An emptied program passes for a script, and succeeds, so each must say something.
answers() { [ -n "$(CNI_COMMAND=VERSION timeout 6 "$@" </dev/null 2>/dev/null | head -n 1)" ] || echo "broken $1"; }
if [ "${from%%:*}" != pod ]; then
	! have ctr || timeout 8 ctr version >/dev/null 2>&1 || echo "broken containerd"
	[ ! -s "$stamps/package-runc" ] || answers /usr/local/bin/runc --version
	[ ! -s "$stamps/package-containerd" ] || answers /usr/local/bin/containerd-shim-runc-v2 -v
fi
if [ "${from%%:*}" = subnet ]; then
	for plugin in bridge portmap; do answers /opt/cni/bin/$plugin; done
fi

# A private /etc keeps the host's own resolver settings out of it.
# shellcheck disable=SC2016
ask='mount -t tmpfs blank /etc
	for server; do
		printf "nameserver %s\noptions timeout:1 attempts:3\n" "$server" >/etc/resolv.conf
		if getent -s dns ahosts "$0" >/dev/null; then echo "answered $server"; else echo "silent $server"; fi
	done'

case $from in
host:) exec unshare --mount sh -ec "$ask" "$name" "$@" ;;
pod:*)
	id=$(ctr -n k8s.io containers list --quiet "labels.\"io.kubernetes.pod.uid\"==\"${from#*:}\",labels.\"io.cri-containerd.kind\"==container" | head -n 1)
	pid=$(ctr -n k8s.io tasks list | awk -v id="$id" '$1 == id && $3 == "RUNNING" { print $2 }')
	exec nsenter --net --target "${pid:?the pod does not run}" unshare --mount sh -ec "$ask" "$name" "$@"
	;;
esac

# containerd takes the first file. Multus stands there by design, and hands each pod on to the next.
first=$(for config in /etc/cni/net.d/*.conf /etc/cni/net.d/*.conflist /etc/cni/net.d/*.json; do
	[ ! -f "$config" ] || echo "$config"
done | LC_ALL=C sort | head -n 1)
[ "${first:=/etc/cni/net.d/10-installer.conflist}" = /etc/cni/net.d/10-installer.conflist ] || grep -q multus "$first" || echo "network $first"

# The bridge plugin would do the rest, but it also switches forwarding on, and so would hide the very fault.
subnet=${from#*:} link=probe$$
lease() {
	printf '{"cniVersion":"1.0.0","name":"cbr0","ipam":{"type":"host-local","ranges":[[{"subnet":"%s"}]]}}' "$subnet" |
		CNI_COMMAND=$1 CNI_CONTAINERID=installer-$2 CNI_NETNS=/none CNI_IFNAME=eth0 CNI_PATH=/opt/cni/bin /opt/cni/bin/host-local
}
# A power cut may have left an earlier probe's address taken.
grep -sho '^installer-probe[0-9]*' /var/lib/cni/networks/cbr0/* | while IFS=- read -r _ old; do
	[ -e "/proc/${old#probe}" ] || lease DEL "$old"
done
trap 'lease DEL $link' EXIT
trap 'exit 1' HUP INT TERM PIPE
if ! leased=$(lease ADD $link); then
	echo "no address for a pod: $leased" >&2
	exit 1
fi
field() { echo "$leased" | grep -om1 "\"$1\": *\"[^\"]*\"" | cut -d '"' -f 4; }
address=$(field address) gateway=$(field gateway) quick=
case $address in *:*) quick=nodad ;; esac
# A node that has never run a pod has no bridge yet. The plugin takes over this one.
if [ ! -e /sys/class/net/cni0 ] && ip link add cni0 type bridge 2>/dev/null; then
	# A bridge with no address of its own takes that of a port, and changes it whenever that port goes.
	ip link set cni0 address "$(cat /sys/class/net/cni0/address)" up
	# shellcheck disable=SC2086 # a flag or nothing
	ip address add "$gateway/${address#*/}" dev cni0 $quick
fi
# The link ends with the namespace, and that with this command.
unshare --net --mount sh -ec "
	ip link add eth0 type veth peer name $link netns $$
	nsenter --net --target $$ ip link set $link master cni0 up
	printf '%s\n' 'address add $address dev eth0 $quick' 'link set lo up' 'link set eth0 up' 'route add default via $gateway' | ip -batch -
	$ask" "$name" "$@"

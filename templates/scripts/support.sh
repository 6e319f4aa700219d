#!/bin/sh
# support.sh LIMIT VIP_DIR DATA_DIR...: print "BASE64 NAME" for each piece of this host's state, the most telling first.
# A piece is at most the last LIMIT bytes of its source. The script writes nothing, and reads no key and no kubeconfig's user.
. ./lib.sh
limit=$1 vip=$2
shift 2
newline='
'

# piece NAME COMMAND...: a command that fails or hangs says so in its piece. One that the host lacks has none.
piece() {
	name=$1
	shift
	case $name in *"$newline"*) return 0 ;; esac
	have "$1" || return 0
	{ timeout 20 "$@" </dev/null 2>&1 || echo "[$1 ended with status $?]"; } | tail -c "$limit" | base64 -w0
	printf ' %s\n' "$name"
}

# files PATH...: a link could lead to a key, whatever its name.
files() {
	for file; do
		case $file in *.key | *.pem | *.p12 | *.pfx) continue ;; esac
		if [ -f "$file" ] && [ ! -L "$file" ]; then piece "files$file" tail -c "$limit" "$file"; fi
	done
}

journal() {
	name=$1
	shift
	piece "journal/$name.log" journalctl --no-pager --all -o short-iso-precise -n 5000 "$@"
}

piece state/system.txt sh -c 'date -u; uname -a; cat /etc/os-release /proc/uptime /proc/loadavg /proc/meminfo /proc/swaps'
piece state/clock.txt timedatectl
piece state/addresses.txt ip address
piece state/routes.txt sh -c 'ip route show table all; ip rule'
piece state/resolver.txt cat /etc/resolv.conf
piece state/listeners.txt ss -lntup
piece state/disk.txt sh -c 'df -Pkl; df -Pil'
piece state/data-folders.txt df -Pk "$@"
piece state/units.txt systemctl list-units --all --no-pager --plain
piece state/unit-files.txt systemctl cat --no-pager kubelet containerd
# Without their arguments, which are others' to keep.
piece state/processes.txt ps -eo pid,ppid,stat,pcpu,rss,etime,comm
piece state/containers.txt ctr -n k8s.io tasks list
piece state/images.txt ctr -n k8s.io images list --quiet
piece state/pki.txt ls -lR /etc/kubernetes /var/lib/kubelet/pki
piece state/kubeconfig-servers.txt sh -c 'grep -H "^ *server: " /etc/kubernetes/*.conf'
piece state/stamps.txt grep -r '' "$stamps"
if [ -e /etc/installer/vip/config.json ]; then
	piece state/vip-status.json installer-vip status --config /etc/installer/vip/config.json
	piece state/vip-nftables.txt sh -c 'nft list table ip installer-vip || nft list table ip6 installer-vip'
	[ ! -e /proc/net/ip_vs ] || piece state/vip-ipvs.txt cat /proc/net/ip_vs
fi

files /etc/installer/*.json /etc/installer/*.yaml /etc/installer/host.env /etc/installer/proxy.env /etc/installer/kubelet.d/* /etc/installer/api/* \
	/etc/installer/vip/config.json "$vip/masters.json" /etc/installer/registry/config.yaml /etc/installer/floating/config.json \
	/etc/kubernetes/manifests/* /etc/kubernetes/audit-policy.yaml /var/lib/kubelet/*.yaml /var/lib/kubelet/kubeadm-flags.env \
	/etc/default/kubelet /etc/containerd/config.toml /etc/containerd/conf.d/*.toml /etc/containerd/certs.d/*/hosts.toml \
	/etc/cni/net.d/*.conflist /etc/cni/net.d/*.conf /run/flannel/subnet.env /etc/hosts

journal kubelet -u kubelet
journal containerd -u containerd
# A unit that always restarts never counts as failed.
timeout 20 systemctl list-units --no-legend --plain --state=failed,auto-restart 2>/dev/null | head -n 20 | while read -r unit _; do
	case $unit in kubelet.service | containerd.service) ;; *) journal "$unit" -u "$unit" ;; esac
done
journal installer -u 'installer-*'
journal kernel -k

# pods FOLDER...: the two newest logs of each container, since the one before a crash has its cause.
pods() {
	for pod; do
		for container in "$pod"/*/; do
			# shellcheck disable=SC2012 # kubelet names them with digits, and find cannot sort by time
			ls -t "$container"*.log 2>/dev/null | head -n 2 | while IFS= read -r log; do
				piece "pods/${log#/var/log/pods/}" tail -c "$limit" "$log"
			done
		done
	done
}
# A static pod's UID is a hash, with no dashes.
for pod in /var/log/pods/*; do
	case ${pod##*_} in *-*) ;; *) pods "$pod" ;; esac
done
for pod in /var/log/pods/kube-system_* /var/log/pods/kube-flannel_*; do
	case ${pod##*_} in *-*) pods "$pod" ;; esac
done

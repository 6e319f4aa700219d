#!/bin/sh
# probe.sh ETCD_DIR VIP_DIR KUBELET_DIR PATH...: print this host's facts as "key value" lines, and change nothing.
. ./lib.sh
etcd=$1 vip=$2 kubelet=$3
shift 3

blob() { if [ -e "$2" ]; then text=$(base64 -w0 "$2") && echo "$1 $text"; fi; }
lines() { while IFS= read -r line; do printf '%s %s\n' "$1" "$line"; done; }

# loadable MODULE: the kernel would load it on demand. A dry run names no file for one that is blacklisted or replaced.
loadable() {
	! grep -qsx 1 /proc/sys/kernel/modules_disabled && modprobe --dry-run --verbose --use-blacklist "$1" 2>/dev/null | grep -q "^insmod .*/$1\.ko"
}
# takes_rule RULE: the kernel accepts it, in a network namespace that ends at once.
takes_rule() { unshare --net nft "add table inet t; add chain inet t c; add rule inet t c $1" 2>/dev/null; }
# lacks_queue: the kernel is known to be unable to hand packets to the enforcer of NetworkPolicy. This loads neither module.
lacks_queue() {
	[ -e /proc/net/netfilter/nfnetlink_queue ] || loadable nfnetlink_queue || return 0
	if [ -d /sys/module/nft_queue ] || loadable nft_queue || takes_rule "queue num $policy_queue"; then return 1; fi
	if takes_rule accept; then return 0; fi
	# With no nft to try it, only a kernel that has it built in is left.
	builtin=$(cat "/lib/modules/$(uname -r)/modules.builtin" || gzip -dc /proc/config.gz || cat "/boot/config-$(uname -r)") 2>/dev/null || return 1
	! echo "$builtin" | grep -qE '/nft_queue\.ko|^CONFIG_NFT_QUEUE=y'
}
# lacks MODULE: the kernel is known to have it in no form.
lacks() {
	modules=/lib/modules/$(uname -r)
	[ ! -d "/sys/module/$1" ] && [ -s "$modules/modules.dep" ] && have modprobe && ! grep -qs "/$1\.ko" "$modules/modules.builtin" && ! loadable "$1"
}
# knows CONTEXT: SELinux is on, and its policy has the context. The kernel only answers, and nothing changes.
knows() { [ -e /sys/fs/selinux/context ] && printf %s "$1" >/sys/fs/selinux/context; }
traits() {
	settings=/etc/installer/host.env
	if grep -qsx NFTABLES_ONLY=yes $settings || lacks br_netfilter || lacks xt_conntrack || { lacks nft_compat && lacks ip_tables; }; then
		echo "trait nftables-only"
	fi
	if ! knows system_u:system_r:unconfined_service_t:s0 && knows unconfined_u:unconfined_r:unconfined_t:s0; then echo "trait confines-mount"; fi
	if [ -e $settings ]; then
		grep -qx CONFINES=yes $settings || return 0
	else
		# Only container-selinux has this domain. Other policies for containers know none of our programs' paths.
		knows system_u:system_r:container_runtime_t:s0 || return 0
	fi
	echo "trait confines"
}

need base64 sha256sum grep uname ip awk sed
uname -nm | lines system
grep -s . /etc/machine-id | lines machine-id
grep -s . /sys/class/dmi/id/product_uuid | lines product-uuid
awk '/^processor/ { cpus++ } /^MemTotal:/ { print "size", cpus, int($2 / 1024) }' /proc/cpuinfo /proc/meminfo
ip -o address show scope global | lines address
ip -o link show | lines link
grep -s '^/' /proc/swaps | lines swap
if have zstd; then echo "zstd yes"; fi
if [ -s /run/systemd/resolve/resolv.conf ] && ! grep -sE '^ *nameserver' /etc/resolv.conf | grep -qvE '[[:space:]](127\.|::1)'; then
	echo "resolver /run/systemd/resolve/resolv.conf"
fi
# The exit code is the same for a unit that is stopped and for a systemd that does not answer.
for unit in containerd kubelet installer-renew.timer installer-backup.timer; do
	state=$(systemctl is-active "$unit" 2>/dev/null || true)
	# A unit that keeps exiting is for ever about to start.
	if [ "$state" = activating ] && systemctl show -p SubState "$unit" | grep -q auto-restart; then state=failed; fi
	echo "unit $unit $state"
done
traits 2>/dev/null
wrong_sysctls | lines wrong-sysctl
if lacks_queue 2>/dev/null; then echo "lacks-queue yes"; fi
if [ -d $policy_mark ]; then echo "enforcer-ran yes"; fi
if [ -e "$stamps/backups" ]; then
	echo "backup clock $(date +%s) $(stat -c %Y "$stamps/backups") $(cut -d . -f 1 /proc/uptime)"
	if systemctl is-failed --quiet installer-backup.service; then
		echo "backup failed $(systemctl show -p ExecMainStatus --value installer-backup.service)"
	fi
	if systemctl is-active --quiet installer-backup-scheduled.service; then echo "backup trying"; fi
	folder=$(sed -n 's/^RequiresMountsFor=//p' /etc/systemd/system/installer-backup.service 2>/dev/null) || true
	# It may be a network mount that hangs. A name ends with 24 characters for its time.
	names=$(LC_ALL=C timeout -k 1 5 ls -r "$folder" 2>/dev/null) || [ $? -lt 124 ] || echo "backup unlisted"
	printf '%s\n' "$names" | awk -v folder="$folder" '/Z\.backup$/ && !seen[substr($0, 1, length($0) - 24)]++ { print "backup newest", folder "/" $0 }'
fi
if [ -e "$stamps/renewal" ] && systemctl is-failed --quiet installer-renew.service; then echo "renewal-failed yes"; fi

firewall=/etc/installer/firewall active=
if [ -e $firewall.wanted ]; then
	echo "firewall sum $(cat $firewall.sh $firewall.wanted | sha256sum)"
	# shellcheck disable=SC2046 # a list of words
	active=$(set -f && timeout 60 sh $firewall.sh pending $(cat $firewall.wanted) 2>/dev/null) || active=unknown
else
	if have firewall-cmd && systemctl is-active --quiet firewalld; then active="active firewalld"; fi
	if [ -x /usr/sbin/ufw ] && grep -qsi '^ENABLED=.\{0,1\}yes' /etc/ufw/ufw.conf; then active="active ufw $active"; fi
fi
[ -z "$active" ] || printf '%s\n' "$active" | lines firewall
# A stopped firewall's rules cannot be changed, and so are no drift.
[ ! -e $firewall ] || active=$active awk '
	NR > 1 && ENVIRON["active"] ~ "^unknown|active " $1 && !seen[$NF]++ { print "firewall noted", $NF }' $firewall

blob host-record /etc/installer/host.json
blob cluster-record /etc/installer/cluster.json
blob ca /etc/kubernetes/pki/ca.crt
if [ -e "$stamps/containerd" ] && [ -f /etc/containerd/config.toml ]; then
	blob containerd-config /etc/containerd/config.toml
	for config in /etc/containerd/conf.d/*.toml; do
		[ ! -f "$config" ] || printf 'containerd-drop-in %s %s\n' "$(head -c 262144 "$config" | base64 -w0)" "$config"
	done
fi
echo "serving-certificate $(sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p' "$(serving_certificate)" 2>/dev/null | sed '/PRIVATE KEY/,$d' | base64 -w0)"
blob registry-certificate /etc/installer/registry/tls.crt
blob vip-masters "$vip/masters.json"
blob registry-held "${vip%/*}/registry/held.json"
for folder in "${vip%/*}"/registry/docker/registry/v2/repositories/by-registry/*; do
	[ ! -d "$folder" ] || echo "registry-folder ${folder##*/}"
done
grep -sH '' "$stamps"/* | lines stamp
for pod in etcd kube-apiserver; do
	grep -sm1 '^ *image: ' "/etc/kubernetes/manifests/$pod.yaml" | lines "$pod"
done
grep -s '^ *- --initial-cluster\(-state\)\?=' /etc/kubernetes/manifests/etcd.yaml | lines etcd-flag
for config in /etc/cni/net.d/*.conf /etc/cni/net.d/*.conflist /etc/cni/net.d/*.json; do
	[ ! -f "$config" ] || printf 'cni-config %s\n' "$config"
done
# A token's header names the key that has signed it, and is no secret.
grep -sho '^eyJ[A-Za-z0-9_-]*' "$kubelet"/pods/*/volumes/kubernetes.io~projected/kube-api-access-*/token | sort -u | lines token-header
grep -s . $made | lines made
[ ! -e /etc/installer/adopted ] || LC_ALL=C sha256sum -c /etc/installer/adopted 2>/dev/null | sed -n 's/: FAILED.*//p' | lines changed-since-adoption
for wal in "$etcd"/member/wal/*.wal; do
	if [ -n "$etcd" ] && [ -e "$wal" ]; then echo "etcd-data yes" && break; fi
done

if have ctr && [ -S /run/containerd/containerd.sock ]; then
	if images=$(timeout 20 ctr -n k8s.io images list --quiet 2>/dev/null); then
		[ -z "$images" ] || printf '%s\n' "$images" | lines image
	else
		echo "images-unlisted yes"
	fi
fi
if [ ! -e "$stamps/containerd" ] && have containerd; then
	containerd config dump 2>/dev/null | grep -E '^ *sandbox(_image)? = ' | lines sandbox
fi
if [ -e /etc/installer/vip/config.json ] && [ -x /usr/local/bin/installer-vip ]; then
	if status=$(/usr/local/bin/installer-vip status --config /etc/installer/vip/config.json 2>/dev/null); then
		echo "vip $(printf %s "$status" | base64 -w0)"
	fi
fi

# The installer reads only a program's first bytes.
program() { [ ! -e "$stamps/system" ] || echo "program $1 $(stat -Lc %s "$1" 2>/dev/null) $(head -c 1024 "$1" 2>/dev/null | base64 -w0)"; }
# Some files are there, and yet of no use.
if [ -e "$stamps/kubelet" ] && [ -e "$stamps/started" ]; then
	login=/var/lib/kubelet/pki/kubelet-client-current.pem key=$(serving_certificate)
	[ "${key%.crt}" = "$key" ] || key=${key%.crt}.key
	grep -qsF $login /etc/kubernetes/kubelet.conf || login=
	! grep -qsE '^tlsCertFile:|--tls-cert-file' /var/lib/kubelet/config.yaml /var/lib/kubelet/kubeadm-flags.env /etc/default/kubelet || key=
	for file in $login $key; do grep -qs 'END.*PRIVATE KEY-\{5\}' "$file" || echo "broken $file"; done
	# A pod sees these folders, and not where a link leads out of them.
	find /etc/kubernetes/pki/ /etc/installer/vip/ /etc/installer/api/ /etc/installer/floating/ /etc/installer/registry/ -type l -printf '%H %p\n' 2>/dev/null |
		while read -r folder link; do
			case $(readlink -m "$link") in "$(readlink -m "$folder")"/*) ;; *) echo "broken $link" ;; esac
		done
fi

small=
# Which registries' files matter is known only from the cluster's record, so all are reported.
for path in "$@" /etc/containerd/certs.d /etc/containerd/certs.d/* /etc/containerd/certs.d/*/* /etc/installer/registry/* \
	/etc/kubernetes/manifests/installer-registry.yaml; do
	case $path in *[[:space:]\\]*) continue ;; esac
	if [ -d "$path" ]; then
		kind=empty
		for entry in "$path"/* "$path"/.[!.]* "$path"/..?*; do
			if [ "${entry##*/}" != lost+found ] && { [ -e "$entry" ] || [ -L "$entry" ]; }; then kind=full && break; fi
		done
		echo "path $kind $path"
	elif [ -e "$path" ] || [ -L "$path" ]; then
		echo "path file $path"
		# Programs are too large to read in every run.
		case ${path#/usr/local/bin/} in kube* | containerd* | ctr | crictl | runc | installer-vip | /opt/cni/bin/*) program "$path" && continue ;; esac
		case $path in
		*/bin/crictl) continue ;;
		*/bin/etcdctl) [ "$(stat -Lc %s "$path" 2>/dev/null || echo 0)" -lt 65536 ] || continue ;;
		esac
		[ ! -f "$path" ] || small="$small $path"
	fi
done
set -f
# shellcheck disable=SC2086 # the installer's paths hold no spaces
[ -z "$small" ] || sha256sum $small | lines sum
echo "end"

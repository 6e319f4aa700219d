#!/bin/sh
# adapt.sh [undo]: get along with what the distribution runs: SELinux, AppArmor, its network manager and its kernel.
# prepare.sh calls it before each start of kubelet, so most of what it writes can lie in /run.
set -eu
# shellcheck source=/dev/null
. /etc/installer/host.env

# The lines that were added to SELinux's list of folders which are labelled like others.
aliases=/etc/installer/selinux-aliases
alias_list() { echo "/etc/selinux/$(sed -n 's/^SELINUXTYPE=//p' /etc/selinux/config | tr -d "\"' ")/contexts/files/file_contexts.subs"; }

# label: also heals what was written while SELinux was off, or before its policy for containers came.
label() {
	[ -e /sys/fs/selinux/enforce ] && command -v restorecon >/dev/null || return 0
	list=$(alias_list) folders=
	for pair in ${DATA_DIRS:?}; do
		folder=${pair%=*} usual=/var/lib/${pair##*=}
		# What containerd makes takes its label from this folder.
		[ "$usual" != /var/lib/containerd ] || [ -d "$folder" ] || { mkdir -p "$folder" && chmod 700 "$folder"; }
		folders="$folders $folder"
		# This is what semanage fcontext --equal writes. Cloud images lack that program.
		if [ "$folder" != "$usual" ] && [ -d "${list%/*}" ] && ! cut -d ' ' -f 1 "$list" 2>/dev/null | grep -qxF "$folder"; then
			echo "$folder $usual" >>$aliases
			echo "$folder $usual" >>"$list"
		fi
	done
	# The data folders hold pods' volumes, whose labels are the pods' own.
	# shellcheck disable=SC2086 # the installer's paths hold no spaces
	restorecon -i $folders /var/lib/kubelet /var/lib/kubelet/config.yaml /var/lib/kubelet/kubeadm-flags.env /etc/cni /etc/cni/net.d
	# shellcheck disable=SC2086
	restorecon -iR /etc/installer /etc/kubernetes /var/lib/kubelet/pki ${PROGRAMS:?}
}

remove_aliases() {
	[ -s $aliases ] && list=$(alias_list) && [ -e "$list" ] || return 0
	others=$(grep -vxFf $aliases "$list") || [ $? = 1 ]
	printf '%s' "${others:+$others
}" >"$list"
}

profile=cri-containerd.apparmor.d
# A profile of that name which the host loads itself may be stricter than containerd's.
users_profile() { grep -rqsE "^[[:space:]]*profile[[:space:]]+\"?$profile" /etc/apparmor.d; }

# Where the kernel stacks "unconfined" on a container's profile, the profile of containerd before 2.3.8 lets no process there signal
# another, and containerd never replaces a profile that is loaded. This loads containerd's own, with the two rules of its fix.
apparmor() {
	[ -e /proc/sys/kernel/apparmor_restrict_unprivileged_unconfined ] && [ -e /sys/kernel/security/apparmor/profiles ] &&
		[ -x /sbin/apparmor_parser ] && systemctl is-active --quiet containerd && ! users_profile || return 0
	# ctr shows the profile to nobody but the parser. This one keeps it and fails, so no container is made. /run may be noexec.
	work=/etc/installer/apparmor
	mkdir -p $work
	# shellcheck disable=SC2016
	printf '#!/bin/sh\nfor file; do :; done\ncat "$file" >%s/profile\nexit 1\n' $work >$work/apparmor_parser
	chmod 700 $work/apparmor_parser
	rm -f $work/profile
	PATH=$work:$PATH XDG_RUNTIME_DIR=$work timeout 30 ctr -n k8s.io run --rm --rootfs --apparmor-default-profile installer-draft \
		$work installer-draft /none </dev/null >/dev/null 2>&1 || true
	loaded=1
	if [ "$(grep -sv '^$' $work/profile | tail -n 1)" = '}' ]; then
		sed -e "s/installer-draft/$profile/g" -e "s|^}\$|  signal (send,receive) peer=$profile//\\&unconfined,\\
  ptrace (trace,tracedby,read,readby) peer=$profile//\\&unconfined,\\
}|" $work/profile | /sbin/apparmor_parser --replace --skip-cache && loaded=0
	fi
	rm -rf $work
	return $loaded
}

# offer FILE TEXT: fail if the file has that text already.
offer() {
	[ "$(cat "$1" 2>/dev/null)" != "$2" ] || return 1
	(umask 022 && mkdir -p "${1%/*}" && printf '%s\n' "$2" >"$1")
	[ ! -e /sys/fs/selinux/enforce ] || restorecon -R "${1%/*}" || true
}

nm_file=/run/NetworkManager/conf.d/90-installer.conf
networkd_file=/run/systemd/network/00-installer.network
link_file=/run/systemd/network/00-installer.link
reload_nm() { systemctl reload --no-block NetworkManager; }

# A manager's profile for any link would take the pods' links out of their bridge, and flannel's routes off its device.
links() {
	[ -n "${FLANNEL:-}" ] || return 0
	names='cni0 flannel.1 flannel-v6.1 flannel-wg kube-ipvs0 veth???????? probe*'
	if systemctl is-active --quiet NetworkManager && offer $nm_file "[device-installer]
match-device=$(echo "$names" | sed 's/[^ ][^ ]*/interface-name:&/g; s/ /,/g')
managed=0"; then reload_nm; fi
	if systemctl is-active --quiet systemd-networkd && offer $networkd_file "[Match]
Name=$names
[Link]
Unmanaged=yes"; then networkctl reload; fi
}

# vmxnet3 corrupts the checksums of VXLAN packets that are left to it. Other cards keep the offload, which is faster.
offload() {
	[ "${FLANNEL:-}" = vxlan ] && readlink /sys/class/net/*/device/driver | grep -q '/vmxnet3$' || return 0
	offer $link_file "[Match]
OriginalName=flannel.1 flannel-v6.1
[Link]
TransmitChecksumOffload=no" || return 0
	udevadm control --reload
	for link in /sys/class/net/flannel.1 /sys/class/net/flannel-v6.1; do [ ! -e $link ] || udevadm trigger --action=add $link; done
}

# Without br_netfilter, packets between this host's pods must pass its routing, and no redirect may tell the pods otherwise.
redirects() {
	[ "${NFTABLES_ONLY:-}" = yes ] && [ -n "${FLANNEL:-}" ] || return 0
	chain='inet installer-pods output'
	nft "add table inet installer-pods; add chain $chain { type filter hook output priority 0; }; flush chain $chain
		add rule $chain oifname cni0 icmp type redirect drop; add rule $chain oifname cni0 icmpv6 type nd-redirect drop"
}

undo() {
	remove_aliases
	# Another's containerd may have containers left.
	if [ "${OWN_CONTAINERD:?}" = yes ] && grep -qs "^$profile " /sys/kernel/security/apparmor/profiles && ! users_profile; then
		printf %s $profile >/sys/kernel/security/apparmor/.remove || true
	fi
	if [ -e $nm_file ]; then rm -f $nm_file && { reload_nm || true; }; fi
	if [ -e $networkd_file ]; then rm -f $networkd_file && { networkctl reload || true; }; fi
	rm -f $link_file
	[ "${NFTABLES_ONLY:-}" != yes ] || nft delete table inet installer-pods 2>/dev/null || true
	# The other backends' routes go with their devices.
	[ "${FLANNEL:-}" = host-gw ] || return 0
	for subnet in ${POD_SUBNETS:?}; do
		case $subnet in *:*) ip -6 route flush root "$subnet" ;; *) ip -4 route flush root "$subnet" ;; esac
	done
}

if [ "${1:-}" = undo ]; then
	undo
	exit
fi
# None of these is worth a kubelet that does not start.
label || echo "cannot give the installer's files their SELinux labels" >&2
apparmor || echo "cannot load the AppArmor profile $profile, so containerd's own applies" >&2
links || echo "cannot tell the network manager to leave the pods' links alone" >&2
offload || echo "cannot turn off the checksum offload of flannel's device" >&2
redirects || echo "cannot add the nftables table installer-pods" >&2

#!/bin/sh
# wipe.sh KIND:VALUE...: remove what the host's record lists, and nothing else. It can run again at any point.
#   file:PATH       remove a file             contents:PATH  empty a folder, never through a mount point
#   folder:PATH     remove it if it is empty  kubelet:PATH   kubelet's folder, where pods' volumes are mounted
#   containerd:own  containerd is ours        flannel:yes    the pod network is ours
#   proxy:IMAGE     kube-proxy in this image cleans up after itself
#   record:keep     leave the record, for hooks that are still to run
# It prints a line that starts with "kept" or "detour" for each path that it leaves.
. ./lib.sh

# A second name for a stamp takes no room, so a full disk cannot keep a host from leaving.
[ -s "$stamps/wiping" ] || ln -f "$stamps/system" "$stamps/wiping" 2>/dev/null || stamp wiping yes

# strangers PATH...: print "link PATH" or "mount PATH" for each on the way to the paths that the installer did not find there.
strangers() {
	steps=$(for path; do
		while [ -n "$path" ]; do printf '%s\n' "$path" && path=${path%/*}; done
	done | sort -u)
	# shellcheck disable=SC2086 # the installer's paths hold no spaces
	detours $steps | while read -r kind step target; do
		if [ "$kind" = mount ] && [ "$(readlink -m "$step")" = "$kubelet" ]; then
			continue # kubelet mounts its folder on itself.
		elif grep -qsxF "seen $step" $places; then
			grep -qxF "$kind $step${target:+ $target}" $places || echo "$kind $step"
		elif [ "$kind" = link ] && [ "$(stat -c %Z "$step")" -ge "$(stat -L -c %W /etc/installer)" ]; then
			# With no note of the path, only a link from before the record was there.
			echo "link $step"
		fi
	done
}

# ours file|folder PATH: fail, and say so, if a stranger leads to what is now at the path.
# A file that is itself a link is removed, not followed.
ours() {
	while read -r kind step; do
		case $kind:$1:$2 in
		link:*:"$step"/* | *:folder:"$step")
			[ ! -e "$2" ] || echo "detour $2: $step is a $kind that was not there at the install"
			return 1
			;;
		esac
	done <"$run/strangers"
}

# mounts_below PATH: the deepest first.
mounts_below() {
	awk '{ print $5 }' /proc/self/mountinfo | sed 's/\\040/ /g; s/\\011/	/g; s/\\134/\\/g' |
		below=$1/ awk 'index($0, ENVIRON["below"]) == 1' | sort -r
}

unmount_below() {
	mounts_below "$1" | while IFS= read -r point; do umount "$point" 2>/dev/null || umount -l "$point" || true; done
}

# empty FOLDER: rm's own --one-file-system would walk into a bind mount.
empty() {
	mounts=$(mounts_below "$1")
	case $mounts in *\\012*) echo "a mount point below $1 has a line break in its name; unmount it" >&2 && exit 1 ;; esac
	for entry in "$1"/* "$1"/.[!.]* "$1"/..?*; do
		if [ "${entry##*/}" = lost+found ]; then
			continue
		elif [ -z "$mounts" ] || [ -L "$entry" ]; then
			rm -rf "$entry"
		elif printf '%s\n' "$mounts" | grep -qxF -- "$entry"; then
			echo "kept $entry: it is a mount point"
		elif [ -d "$entry" ]; then
			(empty "$entry")
			rmdir "$entry" 2>/dev/null || true
		else
			rm -f "$entry"
		fi
	done
}

end_renewal() {
	[ -e /etc/systemd/system/installer-renew.timer ] || return 0
	systemctl disable --quiet --no-reload installer-renew.timer 2>/dev/null || true
	for unit in timer service; do systemctl stop installer-renew.$unit 2>/dev/null || true; done
	systemctl reset-failed installer-renew.service 2>/dev/null || true
	rm -f /run/installer-renew
}

stop_pods() {
	systemctl stop installer-hosts.path kubelet 2>/dev/null || true
	systemctl disable --quiet --no-reload installer-hosts.path kubelet 2>/dev/null || true
	if [ "$(value containerd "$@")" != own ] && [ -x /usr/local/bin/kubeadm ]; then
		# Another's containerd keeps running, so its pods must go through the CRI. kubeadm does that, and
		# would also empty folders that are not all ours, so it gets a private, blank view of them.
		mkdir -p /etc/kubernetes
		# shellcheck disable=SC2016
		mounts_below /var/lib/kubelet | unshare --mount --propagation private sh -ec '
			while IFS= read -r point; do umount -l "$point"; done
			for dir in /etc/kubernetes /var/lib; do mount -t tmpfs blank "$dir"; done
			mkdir /var/lib/kubelet
			kubeadm reset phase cleanup-node --cri-socket unix:///run/containerd/containerd.sock'
	fi
	grep -sho '/run/netns/cni-[-0-9a-f]*' /run/containerd/io.containerd.runtime.v2.task/k8s.io/*/config.json >>"$run/netns" || true
	systemctl kill --signal=KILL kubepods.slice 2>/dev/null || true
	systemctl stop kubepods.slice 2>/dev/null || true
	image=$(value proxy "$@")
	if [ -n "$image" ] && systemctl is-active --quiet containerd; then
		timeout 60 ctr -n k8s.io run --rm --privileged --net-host "$image" "installer-$$" kube-proxy --cleanup </dev/null || true
	fi
}

stop_containerd() {
	systemctl disable --quiet --no-reload containerd 2>/dev/null || true
	systemctl stop containerd 2>/dev/null || true
	# The shims outlive containerd on purpose.
	for process in /proc/[0-9]*; do
		if grep -qs '/containerd\.service$' "$process/cgroup"; then kill -9 "${process#/proc/}" 2>/dev/null || true; fi
	done
	unmount_below /run/containerd
}

chains='^(KUBE-|FLANNEL-|CNI-HOSTPORT-|CNI-DN-)'

# Our chains go, with the rules that jump to them. No other rule is touched.
clear_iptables() {
	have "$1-save" || return 0
	"$1-save" 2>/dev/null | awk -v ours="$chains" '
		/^\*/ { table = $0; rules = flushes = deletes = "" }
		/^:/ && substr($1, 2) ~ ours { flushes = flushes $1 " - [0:0]\n"; deletes = deletes "-X " substr($1, 2) "\n" }
		/^-A/ && $2 !~ ours {
			for (i = 3; i < NF; i++) if (($i == "-j" || $i == "-g") && $(i + 1) ~ ours) { rules = rules "-D" substr($0, 3) "\n"; break }
		}
		/^COMMIT/ && deletes != "" { printf "%s\n%s%s%sCOMMIT\n", table, flushes, rules, deletes }' >"$run/rules"
	[ ! -s "$run/rules" ] || "$1-restore" --wait --noflush <"$run/rules"
}

clear_nftables() {
	have nft || return 0
	nft -a list ruleset 2>/dev/null | awk -v ours="$chains" '
		$1 == "table" { table = $2 " " $3; whole = $3 ~ /^(kube-proxy|flannel-ipv[46]|cni_hostport)$/; if (whole) print "delete table " table }
		whole { next }
		$1 == "chain" { chain = $2; if (chain ~ ours) { print "flush chain " table " " chain; last = last "delete chain " table " " chain "\n" }; next }
		chain !~ ours { for (i = 1; i < NF; i++) if (($i == "jump" || $i == "goto") && $(i + 1) ~ ours) print "delete rule " table " " chain " handle " $NF }
		END { printf "%s", last }' >"$run/rules"
	[ ! -s "$run/rules" ] || nft -f "$run/rules"
}

clear_network() {
	if [ -e /etc/installer/vip/config.json ] && [ -x /usr/local/bin/installer-vip ]; then
		installer-vip clear --config /etc/installer/vip/config.json
	fi
	while read -r netns; do
		umount -l "$netns" 2>/dev/null || true
		rm -f "$netns"
	done <"$run/netns"
	links=kube-ipvs0
	[ "$(value flannel "$@")" != yes ] || links="$links cni0 flannel.1 flannel-v6.1 flannel-wg"
	for link in $links; do ip link delete "$link" 2>/dev/null || true; done
	for program in iptables ip6tables iptables-nft ip6tables-nft; do clear_iptables $program; done
	[ ! -e /proc/net/ip_tables_names ] || clear_iptables iptables-legacy
	[ ! -e /proc/net/ip6_tables_names ] || clear_iptables ip6tables-legacy
	clear_nftables
}

end_schedule
end_renewal
stop_pods "$@"
clear_policy_rules || echo "kept the nftables table $policy_table until the next boot: neither nft nor containerd works"
[ "$(value containerd "$@")" != own ] || stop_containerd
kubelet=$(readlink -m "$(value kubelet "$@")")
unmount_below "$kubelet/pods"
unmount_below "$kubelet/plugins"
clear_network "$@"

set -f
files=$(value file "$@") contents=$(value contents "$@") folders=$(value folder "$@" | sort -r)
# shellcheck disable=SC2086 # the installer's paths hold no spaces
strangers $files $contents $folders /etc/installer >"$run/strangers"
for path in $files; do
	if [ "${path##*/}" = etcdctl ] && [ "$(stat -Lc %s "$path" 2>/dev/null || echo 0)" -ge 65536 ]; then
		echo "kept $path: a program has taken the place of the installer's script"
	elif ours file "$path"; then rm -f "$path" "${path%/*}/.${path##*/}.new"; fi
done
set +f
for path in $contents; do
	if [ -d "$path" ] && ours folder "$path"; then empty "$(readlink -f "$path")"; fi
done
# This writes /etc/hosts, for which a full disk has room only now.
[ ! -e /etc/installer/prepare.sh ] || [ ! -e /etc/installer/host.env ] || sh /etc/installer/prepare.sh undo
systemctl daemon-reload
systemctl reset-failed kubelet containerd installer-hosts.service 2>/dev/null || true
set -f
for path in $folders; do
	if ours folder "$path" >/dev/null; then rmdir "$path" 2>/dev/null || true; fi
done
# A bare sync would wait for a dead network mount too.
# shellcheck disable=SC2086 # the installer's paths hold no spaces
for path in $(printf '%s\n' $files $contents | sed 's|/[^/]*$||' | sort -u) $contents; do
	while [ -n "$path" ] && [ ! -d "$path" ]; do path=${path%/*}; done
	echo "$(stat -L -c %d "${path:-/}") ${path:-/}"
done | sort -u -k 1,1 | while read -r _ path; do sync -f "$path"; done
set +f

[ "$(value record "$@")" != keep ] || exit 0
# The record goes last and at once: until then, a second run knows what is left to do.
gone=/etc/.installer.gone.$$
if [ -z "$(detours /etc/installer)" ]; then
	mv /etc/installer "$gone"
	empty "$gone"
	rmdir "$gone" || true
else
	# A link or a mount point stays. What it leads to holds the record, and so is the installer's.
	home=$(readlink -f /etc/installer)
	find "$home" -xdev -depth -mindepth 1 ! -path "$home/host.json" ! -path "$home/done" ! -path "$home/done/wiping" ! -name lost+found -delete
	rm -rf "$home/host.json" "$home/done"
fi
sync -f /etc

#!/bin/sh
# preflight-host.sh KEY=VALUE...: print what the host's owner, or an earlier cluster, has set up. It writes no file and loads no module.
#   folder=PATH    one that the installer writes to; program-folder=PATH, one that gets programs
#   chains=REGEX   also read the packet rules, and name the chains that match
#   address=ADDRESS interface=NAME peer=ADDRESS...
set -f
chains='' address='' interface='' peers=''
has() { command -v "$1" >/dev/null; }

# mount_of FOLDER prints the point and options of the mount that holds it.
mount_of() (
	cd -P "$1" && awk -v path="$PWD/" 'index(path, ($5 == "/" ? "" : $5) "/") == 1 && length($5) >= length(point) { point = $5; options = $6 "," $NF }
		END { print point, options }' /proc/self/mountinfo
)

# folder PATH KIND judges the nearest thing that exists on the way to it.
folder() {
	found=$1
	while [ -n "$found" ] && [ ! -e "$found" ] && [ ! -L "$found" ]; do found=${found%/*}; done
	found=${found:-/}
	if [ ! -d "$found" ]; then
		echo "folder $1 $found no-folder"
	elif [ ! -w "$found" ]; then
		echo "folder $1 $found unwritable $(mount_of "$found")"
	elif [ "$2" = program-folder ]; then
		echo "folder $1 $found programs $(mount_of "$found") $(stat -f -c '%S %b %f' -- "$found")"
	fi
}

# rules SOURCE passes on nft's or iptables-save's filter rules, less those of Kubernetes' own programs, which may be very many.
# It fails unless its input ends with "whole".
rules() {
	awk -v source="$1" -v chains="$chains" '
		function name(chain) { if (match(chain, chains) && !named[substr(chain, 1, RLENGTH)]++) print "chain", chain }
		function pass() { if (++passed <= 5000) print "rule", source, $0 }
		$0 == "whole" { whole = 1; next }
		/^[*]/ { saved = 1; filter = $1 == "*filter"; next }
		saved {
			chain = /^:/ ? substr($1, 2) : $2
			if (/^:/) name(chain)
			if (filter && /^(:|-A )/ && chain !~ /^(KUBE-|cali-)/) pass()
			next
		}
		/^table / { name($3); skipped = $3 ~ /^(kube-proxy|kube-network-policies|firewalld|nat|calico)$/ && source == "nft" }
		/^\tchain / { name($2); ours = $2 ~ /^(KUBE-|cali-)/ && source == "nft" }
		/^\t(set|map) / { ours = source == "nft" }
		!skipped && !ours && NF { pass() }
		/^\t}/ { ours = 0 }
		END { exit !whole || passed > 5000 }'
}

# read_rules SOURCE COMMAND...
read_rules() {
	source=$1 && shift
	{ timeout 15 "$@" && echo whole; } | rules "$source" || echo "rules-unread $source"
}

# read_file SOURCE PATH: a file that a unit loads at boot.
read_file() {
	[ -f "$2" ] || return 0
	echo "rules-file $1 $2"
	read_rules "$1" awk 1 "$2"
}

enabled() {
	set +f
	set -- /etc/systemd/system/*.wants/"$1".service
	set -f
	[ -L "$1" ]
}

packet_rules() {
	usual=legacy
	case $(iptables --version) in *nf_tables* | '') usual=nft ;; esac
	echo "iptables-backend $usual"
	# Where nf_tables is a module that is not loaded, it has no rules.
	nf_tables=yes
	[ -d /sys/module/nf_tables ] || ! grep -qs '/nf_tables\.ko[^ ]*:' "/lib/modules/$(uname -r)/modules.dep" || nf_tables=no
	if [ $nf_tables = yes ] && has nft; then read_rules nft nft --stateless list ruleset; fi
	for family in ip ip6; do
		for backend in nft legacy; do
			program=${family}tables-$backend-save
			has "$program" || [ $backend != $usual ] || program=${family}tables-save
			if [ $backend = legacy ]; then
				! grep -qs . /proc/net/${family}_tables_names || read_rules ${family}tables-legacy "$program"
			elif [ $nf_tables = yes ] && has "$program"; then
				read_rules ${family}tables-nft "$program"
			fi
		done
	done
	if enabled netfilter-persistent || enabled iptables; then
		for file in /etc/iptables/rules.v4 /etc/sysconfig/iptables; do read_file saved-iptables $file; done
	fi
	if enabled netfilter-persistent || enabled ip6tables; then
		for file in /etc/iptables/rules.v6 /etc/sysconfig/ip6tables; do read_file saved-ip6tables $file; done
	fi
	enabled nftables || timeout 5 systemctl is-active --quiet nftables || return 0
	for file in /etc/nftables.conf /etc/sysconfig/nftables.conf; do
		if enabled nftables; then read_file saved-nft $file; fi
		if grep -Eqs '^[[:space:]]*flush[[:space:]]+ruleset' $file; then echo "flushes $file"; fi
	done
	timeout 5 systemctl show -p ExecStop -p ExecReload nftables | sed -n 's/^\(Exec[A-Za-z]*\)=.*flush ruleset.*/flushes \1/p'
}

settings() {
	set -- net/ipv4/ip_forward net/ipv4/conf/default/forwarding "net/ipv4/conf/$interface/forwarding" net/ipv4/conf/all/rp_filter "net/ipv4/conf/$interface/rp_filter"
	for kind in net mnt pid ipc uts; do set -- "$@" user/max_${kind}_namespaces; done
	(cd /proc/sys && grep -sH . "$@") | sed 's/^/setting /; s/:/ /'
	grep -qsx 1 /proc/sys/net/ipv4/conf/all/rp_filter "/proc/sys/net/ipv4/conf/$interface/rp_filter" || return 0
	for peer in $peers; do echo "route get $peer from $address"; done | ip -force -o -batch - | sed -n 's/^\([0-9.]*\) .* dev \([^ ]*\).*/way-to \1 \2/p'
}

for arg; do
	value=${arg#*=}
	case ${arg%%=*} in
	folder | program-folder) folder "$value" "${arg%%=*}" ;;
	chains) chains=$value ;;
	address) address=$value ;;
	interface) interface=$value ;;
	peer) peers="$peers $value" ;;
	esac
done
[ ! -e /etc/hosts ] || [ -w /etc/hosts ] || grep -qx '# END installer' /etc/hosts || echo "folder /etc/hosts /etc/hosts unwritable"
echo "read folders"

# shellcheck source=/dev/null
(. /etc/os-release && printf 'distribution %s ' "${VERSION_ID:--} ${ID:-} ${ID_LIKE:-}") || printf 'distribution - '
for manager in apt-get dnf tdnf yum zypper transactional-update pacman; do ! has $manager || printf '%s ' $manager; done
echo

ip -o link show | awk '{ sub(/(@.*)?:$/, "", $2); if (NR <= 2000) print "link", $2 } END { if (NR) print "read links" }'
for unit in k3s k3s-agent rke2-server rke2-agent k0scontroller k0sworker snap.microk8s.daemon-kubelite; do
	if enabled $unit; then echo "rival $unit"; fi
done
settings
[ -z "$chains" ] || { packet_rules; echo "read rules"; }

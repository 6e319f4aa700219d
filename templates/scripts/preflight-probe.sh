#!/bin/sh
# preflight-probe.sh KEY=VALUE...: print facts about this host, one a line, and "end".
# What cannot be read is left out. It writes no file and loads no module, which rules out ss and iptables.
# The caller defines the functions firewall, stop_listeners, sysctl_files and host_setup from firewall.sh, preflight-stop.sh,
# preflight-sysctl.sh and preflight-host.sh.
PATH=$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/sbin
role='' address='' token='' lifetime='' interface='' ports='' listen='' programs='' openings='' resolver='' existing=''
for arg; do
	value=${arg#*=}
	case ${arg%%=*} in
	role) role=$value ;;
	address) address=$value ;;
	token) token=$value ;;
	lifetime) lifetime=$value ;;
	interface) interface=$value ;;
	ports) ports=$value ;;
	listen) listen=$value ;;
	programs) programs=$value ;;
	openings) openings=$value ;;
	resolver) resolver=$value ;;
	existing) existing=$value ;;
	esac
done

has() { command -v "$1" >/dev/null; }

# owner INODE names the process that holds a socket.
owner() {
	# shellcheck disable=SC2012 # find is not among the programs that a host needs
	pid=$(ls -l /proc/[0-9]*/fd/ 2>/dev/null | awk -v socket="socket:[$1]" \
		'/^\/proc\// { split($0, path, "/") } $NF == socket { print path[3]; exit }')
	[ -z "$pid" ] || echo "$(cat "/proc/$pid/comm") (pid $pid)"
}

sockets() {
	[ -r /proc/net/tcp ] || return
	tables=
	for table in tcp tcp6 udp udp6; do [ ! -r "/proc/net/$table" ] || tables="$tables /proc/net/$table"; done
	# shellcheck disable=SC2086 # a list of files
	busy=$(awk -v ports="$ports" '
		BEGIN { for (n = split(ports, list, " "); n > 0; n--) { split(list[n], p, "/"); want[sprintf("%04X/%s", p[1], p[2])] = list[n] } }
		{ protocol = substr(FILENAME, 11, 3); key = substr($2, length($2) - 3) "/" protocol }
		(key in want) && (protocol == "udp" || $4 == "0A") && !seen[key]++ { print want[key] "=" $10 }' $tables) || return
	for entry in $busy; do
		if [ "$role" = blank ]; then echo "busy ${entry%=*} $(owner "${entry#*=}")"; else echo "busy ${entry%=*}"; fi
	done
	echo "read ports"
}

# start_listener PORT/PROTOCOL returns once the port is bound. The listener outlives this session,
# so it holds none of its descriptors, and it ends by itself if nobody comes to stop it.
start_listener() {
	port=$1
	case $address in *:*) at="[$address]:${port%/*}" ;; *) at=$address:${port%/*} ;; esac
	case $port in */udp) set -- --datagram sleep "$lifetime" ;; *) set -- --accept true ;; esac
	said=$({
		trap '' PIPE
		INSTALLER_PREFLIGHT="$address $token $port" SYSTEMD_LOG_TARGET=console SYSTEMD_LOG_LEVEL=info \
			setsid timeout "$lifetime" systemd-socket-activate --listen="$at" "$@" \
			</dev/null 2>&1 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&- &
	} | head -n 1)
	case $said in *"Listening on"*) echo "listening $port" ;; esac
}

resources() {
	echo "cpus $(
		unset OMP_NUM_THREADS OMP_THREAD_LIMIT
		nproc
	)"
	awk '$1 == "MemTotal:" { print "memory", $2 } $1 == "MemAvailable:" { print "available", $2 }' /proc/meminfo
	if [ -e /proc/swaps ]; then
		awk 'NR > 1 { print "swap", $4, $1 }' /proc/swaps && echo "read swap"
	else
		echo "read swap"
	fi
}

# disk NAME PATH describes the file system that will hold PATH.
disk() {
	path=$2
	while [ ! -e "$path" ] && [ -n "$path" ] && [ "$path" != "${path%/*}" ]; do path=${path%/*}; done
	path=${path:-/}
	if [ -w "$path" ]; then access=rw; else access=ro; fi
	echo "disk $1 $(stat -L -c %d -- "$path") $(stat -f -c '%S %b %a' -- "$path") $access"
}

# feature MODULE CONFIG-NAME [PATH that shows it at work]
feature() {
	if [ -d "/sys/module/$1" ] || [ -e "${3:-}" ] || grep -qs "/$1\.ko" "$modules/modules.builtin"; then
		state=present
	elif grep -qs "/$1\.ko[^ ]*:" "$modules/modules.dep"; then
		state=module
		if grep -qsx 1 /proc/sys/kernel/modules_disabled ||
			modprobe --dry-run --verbose "$1" | grep -Eq '^install +[^ ]*(true|false) *$'; then
			state=blocked
		fi
	else
		[ -n "$config" ] || config=$({ gzip -dc /proc/config.gz || cat "/boot/config-$release"; } |
			grep -E '^CONFIG_(NET|OVERLAY_FS|BRIDGE_NETFILTER|VXLAN|WIREGUARD|NF_CONNTRACK|NF_TABLES|IP_VS)=')
		case $config in
		*"CONFIG_$2=y"*) state=present ;;
		*"CONFIG_$2=m"* | "") if [ -s "$modules/modules.dep" ]; then state=absent; else state=unknown; fi ;;
		*) state=absent ;;
		esac
	fi
	echo "feature $1 $state"
}

kernel() {
	release=$(uname -r) config=
	modules=/lib/modules/$release
	echo "kernel $release"
	if grep -qw overlay /proc/filesystems; then echo "feature overlay present"; else feature overlay OVERLAY_FS; fi
	feature br_netfilter BRIDGE_NETFILTER /proc/sys/net/bridge
	feature vxlan VXLAN
	feature wireguard WIREGUARD
	feature nf_conntrack NF_CONNTRACK /proc/sys/net/netfilter/nf_conntrack_max
	feature nf_tables NF_TABLES
	feature ip_vs IP_VS /proc/net/ip_vs
	# "default" decides for the bridge and the pods' devices, which are yet to be made.
	if grep -qsx 0 /proc/sys/net/ipv6/conf/default/disable_ipv6; then echo "feature ipv6 present"; else echo "feature ipv6 absent"; fi
	if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
		echo "cgroups 2 $(cat /sys/fs/cgroup/cgroup.controllers)"
	elif [ -r /proc/cgroups ]; then
		awk '$4 == 1 { names = names " " $1 } END { print "cgroups 1" names }' /proc/cgroups
	fi
	if grep -qsx 1 /sys/fs/selinux/enforce; then echo selinux-enforcing; fi
	if readlink /sys/class/net/*/device/driver | grep -q '/vmxnet3$'; then echo vmxnet3; fi
}

network() {
	addresses=$(ip -o address show) && routes=$(ip -4 -o route show) || return
	printf '%s\n' "$addresses" | awk '{ print "address", $4, $2 }'
	printf '%s\n' "$routes" "$(ip -6 -o route show)" | awk '
		NF && NR <= 20000 {
			to = ($1 ~ /^(blackhole|unreachable|prohibit|throw)$/) ? $2 : $1
			device = "-"
			for (i = 1; i < NF; i++) if ($i == "dev") device = $(i + 1)
			print "route", to, device, (/ via / || to != $1) ? "far" : "link"
		}' && echo "read routes"
}

# nameservers NAME FILE
nameservers() {
	if [ -e "$2" ]; then
		awk -v name="$1" '$1 == "nameserver" { list = list " " $2 } END { print "resolver", name list }' "$2"
	fi
}

# proxies SOURCE reads variables. A proxy's address may hold a password, so it is not printed.
proxies() {
	tr -d "\"'" | awk -v source="$1" '
		{ sub(/^[ \t]*(export[ \t]+)?/, ""); name = tolower($0); sub(/=.*/, "", name); value = substr($0, length(name) + 2) }
		name ~ /^https?_proxy$/ && value != "" { set = 1 }
		name == "no_proxy" { sub(/^\$/, "", value); except = except "," value }
		END { if (set) print "proxy", source, except }'
}

settings() {
	nameservers main "${resolver:-/etc/resolv.conf}"
	[ -n "$resolver" ] || nameservers upstream /run/systemd/resolve/resolv.conf
	has awk && echo "read resolver"
	[ ! -r /etc/environment ] || proxies file </etc/environment
	[ ! -d /run/systemd/system ] || echo systemd
	if environment=$(timeout 5 systemctl show-environment); then
		printf '%s\n' "$environment" | proxies systemd && echo "read proxy"
	fi
	for program in $programs; do has "$program" || echo "lacks $program"; done
}

runtimes() {
	socket=/run/containerd/containerd.sock
	if has containerd || [ -S "$socket" ]; then echo "runtime containerd"; fi
	if has dockerd || [ -S /run/docker.sock ]; then echo "runtime Docker"; fi
	if has crio || [ -S /run/crio/crio.sock ]; then echo "runtime CRI-O"; fi
	[ "$existing" = true ] && [ -S "$socket" ] || return
	timeout 5 ctr --address "$socket" version | awk '/^Server/ { server = 1 } server && $1 == "Version:" { print "containerd", $2 }'
	if plugins=$(timeout 5 ctr --address "$socket" plugins ls); then
		printf '%s\n' "$plugins" | awk '$1 == "io.containerd.grpc.v1" && $2 == "cri" && $NF == "ok" { on = 1 } END { print "cri", on ? "yes" : "no" }'
	fi
	pid=$(timeout 5 systemctl show --property=MainPID --value containerd)
	file=$(tr '\0' ' ' <"/proc/$pid/cmdline" | sed -nE 's/.* (-c|--config)[ =]([^ ]+).*/\2/p')
	if dump=$(timeout 5 containerd ${file:+--config "$file"} config dump); then
		printf '%s\n' "$dump" | tr -d "\"'" | awk '
			$1 == "default_runtime_name" { chosen = $3 }
			$1 ~ /^\[/ { table = $1 }
			$1 == "SystemdCgroup" && $3 == "true" && index(table, ".runtimes." (chosen ? chosen : "runc") ".options]") { on = 1 }
			$1 == "enable_selinux" { print "cri-selinux", $3 == "true" ? "yes" : "no" }
			END { print "systemd-cgroup", on ? "yes" : "no" }'
	fi
}

exec 2>/dev/null
echo "clock $(date +%s.%N)"
ip -o link show dev "$interface" | sed -n 's/.* mtu \([0-9]*\).*/mtu \1/p'
if [ "$role" = peer ]; then
	sockets
	# shellcheck disable=SC2086 # a list of ports and subnets
	[ -z "$openings" ] || firewall missing "interface=$interface" $openings
	echo end
	exit
fi

# A run that was killed may have left listeners, which would look like busy ports.
stop_listeners "$address" >/dev/null
busy=
sockets
for port in $listen; do
	case $busy in *"$port="*) ;; *) start_listener "$port" ;; esac
done
resources
for arg; do
	case $arg in dir.*) name=${arg%%=*} && disk "${name#dir.}" "${arg#*=}" ;; esac
done
kernel
# The folders are in the order of their precedence.
sysctl_files /etc/sysctl.conf /etc/sysctl.d/*.conf /run/sysctl.d/*.conf /usr/local/lib/sysctl.d/*.conf \
	/usr/lib/sysctl.d/*.conf /lib/sysctl.d/*.conf
network
settings
runtimes
host_setup "$@"
# Not in a condition, where the shell would ignore the script's set -e.
# shellcheck disable=SC2086 # a list of ports and subnets
firewall missing "interface=$interface" $openings
echo "firewall-exit $?"
echo end

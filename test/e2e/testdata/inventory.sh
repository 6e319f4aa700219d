#!/bin/sh
# Print a line for each file, unit, mount, rule, interface, route, port and cluster process of this host.
set -eu

# What a login or a running systemd changes by itself, two paths that all network tools share, and useradd's own backups.
set --
for path in /proc /sys /dev /run/systemd /run/log /run/user /run/mount /run/credentials /run/utmp '/run/motd*' \
	/var/log/journal /var/log/wtmp /var/log/btmp /var/log/lastlog /var/lib/systemd '*/systemd-private-*' /run/xtables.lock '/etc/*-'; do
	set -- "$@" -path "$path" -o
done
find / -ignore_readdir_race \( "$@" -false \) -prune -o -path /run/netns -o \
	-path /etc/hosts -printf 'file %p %y %m %u\n' -o \
	-type f -printf 'file %p f %m %u %s\n' -o -printf 'file %p %y %m %u %l\n'
find /etc /srv /opt /usr/local -type f ! -path /etc/hosts ! -path '/etc/*-' -size -1000k -exec sha256sum {} + | sed 's/^/sum /'
sed 's/^/hosts /' /etc/hosts

systemctl list-unit-files --no-legend --state=enabled,masked | awk '{ print "unit", $1, $2 }'
systemctl list-units --no-legend --plain --type=service,path,slice,scope --state=running,waiting,failed,activating |
	awk '$1 !~ /^(session-|user|dbus|systemd-)/ { print "unit", $1, $4 }'
awk '$5 !~ /^\/run\/(user|credentials)\// { print "mount", $5 }' /proc/self/mountinfo
ps -e -o comm= | sed -nE 's/^(containerd|kube|etcd|pause|httpd|flannel|coredns|installer|systemd-socket|timeout)/process &/p'
ss -Hlntu | awk '{ print "port", $1, $5 }'

ip -o link show | awk '{ sub(/[@:].*/, "", $2); print "link", $2 }'
ip -o address show scope global | awk '{ print "address", $2, $4 }'
ip -4 -o route show table all | sed 's/^/route /'

# iptables' rules are in here too. Its built-in tables and chains count only if they hold a rule or drop by default.
nft -s list ruleset 2>/dev/null | awk '
	$1 == "table" { table = $2 " " $3; if ($3 !~ /^(filter|nat|mangle|raw)$/) print "table", table; next }
	$1 == "chain" { chain = $2; if (chain !~ /^(INPUT|OUTPUT|FORWARD|PREROUTING|POSTROUTING)$/) print "chain", table, chain; next }
	NF && $1 != "}" && $1 != "#" && !/policy accept/ { $1 = $1; print "rule", table, chain, $0 }'

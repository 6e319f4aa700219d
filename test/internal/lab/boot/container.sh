#!/bin/sh
# container.sh UUID systemd|sshd: the first process of a container host.
# It keeps the host's hands off the kernel that it shares, then becomes the program named.
set -eu

mount --bind /proc/sys /proc/sys
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,ro /proc/sys
[ ! -e /proc/sysrq-trigger ] || mount --bind -o ro /proc/sysrq-trigger /proc/sysrq-trigger

# cover FILE TEXT puts a plain file in FILE's place. It can be written, to no effect.
mkdir /run/lab
cover() {
	[ -e "$1" ] || return 0
	copy=/run/lab/$(basename "$1")
	printf '%s\n' "$2" >"$copy"
	mount --bind "$copy" "$1"
}

cover /proc/swaps "$(printf 'Filename\t\t\t\tType\t\tSize\t\tUsed\t\tPriority')"
cover /proc/sys/kernel/random/boot_id "$(cat /proc/sys/kernel/random/uuid)"
cover /sys/class/dmi/id/product_uuid "$1"

if [ "$2" = sshd ]; then
	mkdir /run/sshd
	exec /usr/sbin/sshd -D -e
fi

# What kubelet insists on. It does not truncate when it writes, so these start at its values.
cover /proc/sys/vm/overcommit_memory 1
cover /proc/sys/vm/panic_on_oom 0
cover /proc/sys/kernel/panic 10
cover /proc/sys/kernel/panic_on_oops 1
cover /proc/sys/kernel/keys/root_maxkeys 1000000
cover /proc/sys/kernel/keys/root_maxbytes 25000000

# What kube-proxy and installers commonly raise.
for setting in net/netfilter/nf_conntrack_max fs/inotify/max_user_instances fs/inotify/max_user_watches fs/file-max \
	vm/max_map_count vm/swappiness kernel/pid_max; do
	[ ! -e "/proc/sys/$setting" ] || cover "/proc/sys/$setting" "$(cat "/proc/sys/$setting")"
done

mount --make-rshared /
exec /sbin/init

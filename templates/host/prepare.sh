#!/bin/sh
# prepare.sh [hosts|undo]: make this host fit to run kubelet. It runs before each start of kubelet, so what it
# sets outlasts a reboot, whatever else has rewritten /etc/hosts or switched swap on.
set -eu
# SELinux confines modprobe and restorecon, and would log that they inherit the installer's lock.
exec 8>&-
# shellcheck source=/dev/null
. /etc/installer/host.env
first='# BEGIN installer' last='# END installer'

# hosts BLOCK: the block goes on top, where it wins over older entries and leaves the rest byte for byte.
hosts() {
	target=$(readlink -f /etc/hosts)
	new=${target%/*}/.hosts.installer.$$
	[ -e "$target" ] || : >"$target"
	cp -p "$target" "$new"
	{
		[ -z "$1" ] || printf '%s\n' "$first" "$1" "$last"
		if grep -qxF "$last" "$target"; then sed "/^$first\$/,/^$last\$/d" "$target"; else sed "/^$first\$/d" "$target"; fi
	} >"$new"
	if [ "$(sha256sum <"$new")" != "$(sha256sum <"$target")" ]; then
		# A bind-mounted file cannot be renamed over.
		mv -f "$new" "$target" 2>/dev/null || cat "$new" >"$target"
		[ ! -e /sys/fs/selinux/enforce ] || restorecon "$target" || true
	fi
	rm -f "$new"
}

kernel() {
	for module in ${MODULES:?}; do
		[ -d "/sys/module/$module" ] || modprobe -q "$module" 2>/dev/null || true
	done
	# Forwarding makes the kernel ignore router advertisements, which may be the host's only route.
	advertisements=/proc/sys/net/ipv6/conf/${INTERFACE:?}/accept_ra
	if [ "${IPV6:?}" = yes ] && [ "$(cat "$advertisements")" = 1 ]; then echo 2 >"$advertisements"; fi
	grep -v '^#' /etc/sysctl.d/99-zz-installer.conf | while read -r key _ value; do
		file=/proc/sys/$(echo "${key#-}" | tr . /)
		if [ -e "$file" ] || [ "$key" = "${key#-}" ]; then
			[ "$(cat "$file")" = "$value" ] || echo "$value" >"$file"
		fi
	done
	# containerd takes an instance for each container, and the kernel allows 128. sysctl.d would also lower a higher limit.
	for pair in instances=8192 watches=524288; do
		file=/proc/sys/fs/inotify/max_user_${pair%=*}
		[ "$(cat "$file")" -ge "${pair#*=}" ] || echo "${pair#*=}" >"$file" || true
	done
	if [ "${SWAP_OFF:?}" = yes ] && grep -q '^/' /proc/swaps; then swapoff -a; fi
}

# With no default route, the kernel refuses a Service's address before kube-proxy's rules can see it.
routes() {
	for pair in ${SERVICE_ROUTES:?}; do
		subnet=${pair%@*} family=-4
		case $subnet in *:*) family=-6 ;; esac
		if [ "$1" = undo ]; then
			ip $family route delete "$subnet" dev "$INTERFACE" metric 6443 2>/dev/null || true
		elif [ -z "$(ip $family route show default)" ]; then
			ip $family route replace "$subnet" dev "$INTERFACE" src "${pair#*@}" metric 6443
		fi
	done
}

# After a boot, kubelet waits for two calls through the VIP to time out, a minute in all, before it starts the VIP's pod.
# If this fails, that pod still does the work.
vip() {
	program=/usr/local/bin/installer-vip config=/etc/installer/vip/config.json
	if timeout 10 $program status --config $config 2>/dev/null | grep -q '"mode": *"none"'; then
		timeout 20 $program sync --config $config || true
	fi
}

# Until it has got a serving certificate by itself, a kubelet that rotates looks for the installer's under these names.
serving() {
	for part in crt key; do
		link=/var/lib/kubelet/pki/kubelet-server.$part
		[ ! -d "${link%/*}" ] || [ -L "$link" ] || ln -s kubelet.$part "$link" || true
	done
}

account='etcd, made by installer'

# The CIS Benchmark's modes and owners, for files that kubeadm makes otherwise. None is worth a kubelet that does not start.
permissions() {
	for file in /var/lib/kubelet/config.yaml /etc/systemd/system/kubelet.service /etc/cni/net.d/10-installer.conflist; do
		[ ! -e $file ] || chmod 600 $file
	done
	# etcd runs as root, unless someone has given the folder to a user of their own.
	[ -d "${ETCD_DIR:-}" ] && [ "$(stat -L -c %u "$ETCD_DIR")" = 0 ] || return 0
	getent passwd etcd >/dev/null ||
		useradd --system --user-group --no-create-home --home-dir /nonexistent --shell /usr/sbin/nologin --comment "$account" etcd
	chmod 700 "$ETCD_DIR" && chown etcd:etcd "$ETCD_DIR"
}

remove_account() {
	grep -q "^etcd:.*:$account:" /etc/passwd || return 0
	[ ! -d "${ETCD_DIR:-}" ] || chown root:root "$ETCD_DIR"
	userdel etcd 2>/dev/null || echo "kept the user etcd: userdel failed"
}

case ${1:-all} in
undo)
	[ ! -e /etc/installer/adapt.sh ] || sh /etc/installer/adapt.sh undo
	hosts '' && routes undo && remove_account
	;;
hosts) hosts "${HOSTS_ENTRY:?}" ;;
all)
	hosts "${HOSTS_ENTRY:?}"
	kernel
	routes add
	serving
	permissions || true
	sh /etc/installer/adapt.sh || true
	vip
	;;
esac

#!/bin/sh
# rhel.sh ROOT: make Debian behave as the RHEL family does, with nftables alone and SELinux enforcing.
set -eu
root=$1
release=$(ls "$root/usr/lib/modules")

# Release 10 keeps these in a package that cloud images lack.
find "$root/usr/lib/modules" \( -name 'br_netfilter.*' -o -name 'xt_*' -o -name 'nft_compat.*' -o -name 'ipt_*' -o -name 'ip6t_*' -o -name 'ebt*' \
	-o -name 'iptable_*' -o -name 'ip6table_*' -o -name 'ip_tables.*' -o -name 'ip6_tables.*' \) -delete
chroot "$root" depmod "$release"
rm -f "$root"/usr/sbin/iptables* "$root"/usr/sbin/ip6tables* "$root"/usr/sbin/xtables*

sed -i 's/^SELINUX=.*/SELINUX=enforcing/' "$root/etc/selinux/config"
rm -f "$root/.autorelabel"
# Debian's policy does not let firewalld answer root's firewall-cmd, nor its own unit's. RHEL's does.
printf '(allow firewalld_t %s (dbus (send_msg)))\n' unconfined_t initrc_t >"$root/tmp/lab.cil"
chroot "$root" semodule --noreload --install /tmp/lab.cil
rm "$root/tmp/lab.cil"
# firewalld reads and announces hundreds of services as it starts, which takes an emulated CPU half a minute.
find "$root/usr/lib/firewalld/services" -type f ! -name 'dhcp*' ! -name '*dns.xml' ! -name 'netbios-*' ! -name samba-client.xml ! -name ssh.xml -delete
# Without auditd, denials go to the kernel's log, which drops all but ten in five seconds.
echo 'kernel.printk_ratelimit = 0' >"$root/etc/sysctl.d/lab.conf"

# The initramfs copies the host's own files before any policy is loaded, so they have no labels.
cat >"$root/etc/lab-first-boot" <<'END'
#!/bin/sh
exec /usr/sbin/setfiles -m -F /etc/selinux/default/contexts/files/file_contexts "$@"
END
chmod +x "$root/etc/lab-first-boot"
install -d -m 700 "$root/root/.ssh"

# Labelling here takes seconds. An emulated CPU would take many minutes, and a second boot.
# shellcheck disable=SC2016 # The inner shell expands it.
unshare --mount sh -ec 'mount -t proc proc "$1/proc"; chroot "$1" /etc/lab-first-boot -e /proc /' sh "$root"

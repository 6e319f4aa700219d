#!/bin/sh
# firewalls.sh ARCHIVE TREE ROOTFS: pack those files of the extracted packages in TREE that a host's ROOTFS lacks.
set -eu
archive=$1 tree=$2 rootfs=$3

cd "$tree"
rm -rf dev var/cache var/lib/apt var/lib/dpkg etc/apt etc/hostname etc/resolv.conf usr/share/doc usr/share/man usr/share/locale
# polkit lacks its user. Without it, firewalld serves root alone.
find . -depth \( -name '*PolicyKit1*' -o -name polkit.service \) -delete
# Packages are only extracted, so nothing has made ufw's settings.
cp usr/share/ufw/iptables/*.rules usr/share/ufw/ufw.conf etc/ufw/
chmod 640 etc/ufw/*.rules
find . -mindepth 1 | while IFS= read -r path; do
	[ -e "$rootfs/$path" ] || [ -L "$rootfs/$path" ] || printf '%s\n' "$path"
done | tar -cf "$archive" --no-recursion -T -

#!/bin/sh
# The first process of a VM. It mounts the disk, gives a new one the host's identity, and becomes systemd.
set -eu
export PATH=/bin

mount -t devtmpfs dev /dev
while read -r module; do insmod "/modules/$module"; done </modules/order
until [ -b /dev/vda ]; do usleep 20000; done
mount -t ext4 -o noinit_itable /dev/vda /disk
if [ ! -e /disk/etc/lab-seeded ]; then
	cp -a /seed/. /disk/
	if [ -x /disk/etc/lab-first-boot ]; then
		mount -t proc proc /disk/proc
		find /seed ! -type d | cut -c 6- | xargs chroot /disk /etc/lab-first-boot
		umount /disk/proc
	fi
	sync
	touch /disk/etc/lab-seeded
	sync
fi
exec switch_root /disk /sbin/init

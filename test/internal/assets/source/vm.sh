#!/bin/sh
# vm.sh OUT SCRATCH ROOTFS LIBC BUSYBOX: make a kernel, a disk and an initramfs from the packages in SCRATCH/kernel.
set -eu
out=$1 kernel=$2/kernel root=$2/root initramfs=$1/initramfs

release=$(ls "$kernel/lib/modules")
cp "$kernel/boot/vmlinuz-$release" "$out/vmlinuz"
cp -a "$3" "$root"
mkdir -p "$root/usr/lib/modules" "$initramfs/modules" "$initramfs/dev" "$initramfs/disk"
mv "$kernel/lib/modules/$release" "$root/usr/lib/modules/"
cp "$kernel/boot/config-$release" "$root/boot/"
chroot "$root" depmod "$release"

cp -a "$4/." "$5/." "$initramfs/"
modules=$(chroot "$root" modprobe --set-version "$release" --show-depends --all virtio_pci virtio_blk ext4)
for module in $(echo "$modules" | awk '$1 == "insmod" && !seen[$2]++ {print $2}'); do
	cp "$root$module" "$initramfs/modules/"
	basename "$module"
done >"$initramfs/modules/order"

mkfs.ext4 -q -d "$root" -E lazy_journal_init=1 "$out/disk.img" 20G

#!/bin/sh
# vm.sh OUT SCRATCH ROOTFS LIBC BUSYBOX: make a kernel, an initramfs and SCRATCH/root from the packages in SCRATCH/kernel.
set -eu
out=$1 kernel=$2/kernel root=$2/root initramfs=$1/initramfs

# Debian has moved these files from release to release.
modules=$(find "$kernel" -type d -path '*/lib/modules/*' -prune)
release=${modules##*/}
cp "$(find "$kernel" -type f -name 'vmlinuz*' | sort | head -n 1)" "$out/vmlinuz"
cp -a "$3" "$root"
mkdir -p "$root/usr/lib/modules" "$initramfs/modules" "$initramfs/dev" "$initramfs/disk"
cp "$(find "$kernel" -type f \( -name "config-$release" -o -path "*/$release/config" \) | head -n 1)" "$root/boot/config-$release"
mv "$modules" "$root/usr/lib/modules/"
# An emulated CPU is slow to unpack modules.
find "$root/usr/lib/modules" -name '*.ko.xz' -exec xz -d {} +
chroot "$root" depmod "$release"

cp -a "$4/." "$5/." "$initramfs/"
modules=$(chroot "$root" modprobe --set-version "$release" --show-depends --all virtio_pci virtio_blk ext4)
for module in $(echo "$modules" | awk '$1 == "insmod" && !seen[$2]++ {print $2}'); do
	cp "$root$module" "$initramfs/modules/"
	basename "$module"
done >"$initramfs/modules/order"

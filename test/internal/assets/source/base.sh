#!/bin/sh
# base.sh NETWORK LIBC BUSYBOX TRIPLET LOADER [NATIVE]: split the extracted packages in NETWORK into the three trees that images
# start from. A busybox that cannot run here gets the applets of the tree NATIVE.
set -eu
network=$1 libc=$2 busybox=$3 triplet=$4 loader=$5 native=${6-}

cd "$network"
rm -rf dev/* var/cache var/lib/apt var/lib/dpkg etc/apt etc/hostname etc/resolv.conf \
	usr/share/doc usr/share/man usr/share/locale "usr/lib/$triplet/gconv"
# Packages are only extracted, so nothing has chosen between the alternatives.
for name in iptables ip6tables; do
	for suffix in '' -save -restore; do ln -sf xtables-nft-multi "usr/sbin/$name$suffix"; done
done

mkdir -p "$libc/${loader%/*}" "$libc/lib/$triplet" "$libc/etc" "$busybox/bin"
cp "lib/$triplet/${loader#*/}" "$libc/$loader"
for name in libc.so.6 libm.so.6 libdl.so.2 libpthread.so.0 libresolv.so.2 librt.so.1; do
	cp "lib/$triplet/$name" "$libc/lib/$triplet/"
done
for tree in "$network" "$libc"; do
	printf '%s\n' root:x:0:0::/:/bin/sh nonroot:x:65532:65532::/:/bin/sh >"$tree/etc/passwd"
	printf '%s\n' root:x:0: nonroot:x:65532: >"$tree/etc/group"
	echo 'hosts: files dns' >"$tree/etc/nsswitch.conf"
	install -d -m 1777 "$tree/tmp"
done

if [ -n "$native" ]; then applets=$(ls "$native/bin"); else applets=$(chroot . /bin/busybox --list); fi
mv bin/busybox "$busybox/bin/"
for name in $applets; do [ "$name" = busybox ] || ln -s busybox "$busybox/bin/$name"; done

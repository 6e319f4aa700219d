#!/bin/sh
# ubuntu.sh ROOT: make Debian behave as Ubuntu 26.04 does, with sudo-rs, uutils and a restricted AppArmor.
set -eu
root=$1

for name in sudo visudo; do
	for rust in "/usr/lib/cargo/bin/$name" "/usr/bin/$name-rs" "/usr/sbin/$name-rs" ''; do
		[ -n "$rust" ] || { echo "sudo-rs has no $name" >&2 && exit 1; }
		! chroot "$root" test -x "$rust" || break
	done
	ln -sf "$rust" "$root$(chroot "$root" sh -c "command -v $name")"
done

for path in "$root"/usr/lib/cargo/bin/coreutils/*; do
	name=${path##*/}
	# Ubuntu keeps GNU's for these three.
	case $name in cp | mv | rm) continue ;; esac
	! grep -qxF "/usr/bin/$name" "$root/var/lib/dpkg/info/coreutils.list" || ln -sf "${path#"$root"}" "$root/usr/bin/$name"
done
chroot "$root" sync --version | grep -q uutils
chroot "$root" sudo --version 2>&1 | grep -q sudo-rs

echo 'kernel.apparmor_restrict_unprivileged_unconfined = 1' >"$root/usr/lib/sysctl.d/10-apparmor.conf"
# Compiling the profiles of a hundred desktop programs would take an emulated CPU minutes.
find "$root/etc/apparmor.d" -maxdepth 1 -type f -delete

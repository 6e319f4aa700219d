#!/bin/sh
# inherit.sh [place:PATH]...: put the files on standard input in place, and then the installer's folder, which is among them
# under another name. A record without its stamps would tell of a host that has yet to be started, so they arrive together.
. ./lib.sh
next=/etc/.installer.adopting
rm -rf $next
receive
set -f
# shellcheck disable=SC2046 # the installer's paths hold no spaces
set -- $(value place "$@")
{ printf 'seen %s\n' "$@" && detours "$@"; } >$next/places
sync -f $next
if [ -e /etc/installer/host.json ]; then
	find $next -type f | while IFS= read -r path; do put "$path" "/etc/installer${path#"$next"}"; done
	rm -rf $next
else
	mv -T $next /etc/installer
fi
sync -f /etc
[ ! -e /sys/fs/selinux/enforce ] || restorecon -R /etc/installer 8>&- || true

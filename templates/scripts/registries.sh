#!/bin/sh
# registries.sh [remove:PATH]... [STAMP:VALUE]...: replace the host's files about registries with those on standard input.
. ./lib.sh
# A file goes while the host's record, which arrives with the new ones, still lists it.
for item; do
	if [ "${item%%:*}" = remove ]; then
		path=${item#*:}
		rm -f "$path"
		# containerd would take even an empty folder for this registry's settings.
		case $path in /etc/containerd/certs.d/*/*) rmdir "${path%/*}" 2>/dev/null || true ;; esac
	fi
done
receive
for item; do
	[ "${item%%:*}" = remove ] || stamp "${item%%:*}" "${item#*:}"
done

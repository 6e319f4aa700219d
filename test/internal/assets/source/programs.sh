#!/bin/sh
# programs.sh FROM TO PATH...: copy programs out of the extracted packages in FROM into TO/usr/bin, with the libraries that they load.
set -eu
from=$1 to=$2
shift 2
libraries=$to/usr/lib/x86_64-linux-gnu
mkdir -p "$to/usr/bin" "$libraries"
for program; do
	cp "$from$program" "$to/usr/bin/"
	chroot "$from" /lib64/ld-linux-x86-64.so.2 --list "$program" | while read -r name arrow path _; do
		[ "$arrow" != '=>' ] || cp -L "$from$path" "$libraries/$name"
	done
done

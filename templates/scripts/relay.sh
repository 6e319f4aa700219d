#!/bin/sh
# relay.sh INSTALLED: become a relay, from a file that has no name, so that nothing stays however the run ends.
# Prints "MACHINE bash|- SUM", with the sum of the program INSTALLED. Then reads where to get the program, and prints "relay", or "failed" if a peer did:
#   installed
#   peer SUM SIZE ADDRESS PORT TOKEN
#   here SUM SIZE, and then so many bytes of a tar.gz
. ./lib.sh
program=/proc/$$/fd/7 sum=- client=-
if [ -x "$1" ]; then
	exec 7<"$1"
	sum=$(sha256sum <$program)
fi
! have bash || client=bash
echo "$(uname -m) $client ${sum%% *}"

from_peer() {
	# shellcheck disable=SC2016 # bash expands them
	timeout 2.5 bash -c ': <"/dev/tcp/$1/$2"' bash "$address" "$port" </dev/null &&
		printf '%s\n' "$token" | timeout 20 bash -c 'exec 3<>"/dev/tcp/$1/$2" && cat >&3 && exec head -c "$3" <&3' bash "$address" "$port" "$size"
}

from_here() { head -c "$size" | tar -xzOf -; }

while read -r source wanted size address port token; do
	if [ "$source" != installed ]; then
		# Hardened hosts run no program from /run or /tmp.
		file=$(mktemp /usr/local/bin/.installer.XXXXXX 2>/dev/null || mktemp /var/tmp/.installer.XXXXXX)
		exec 7<"$file"
		rm "$file"
		sum=$("from_$source" >$program && sha256sum <$program) || sum=
		if [ "${sum%% *}" != "$wanted" ]; then
			# What is left of a tar.gz must not be read as orders.
			[ "$source" = peer ] || exit 1
			echo failed
			continue
		fi
		chmod 700 $program
	fi
	echo relay
	# shellcheck disable=SC2093 # the loop only tries further sources
	exec $program relay
done

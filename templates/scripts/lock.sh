#!/bin/sh
# lock.sh TOKEN HOLDER first|again: hold this host's lock while heartbeats arrive on standard input.
# Prints "held", or "busy HOLDER". The kernel frees the lock when this script ends, however it ends.
. ./lib.sh
token=$1 holder=$2 turn=$3

need flock timeout head readlink

beat_at_start=$(cat "$run/beat" 2>/dev/null || true)
tries=0
while :; do
	mkdir -p "$run" && chmod 700 "$run"
	exec 9>>"$run/lock"
	if flock -w 1 9; then
		# A holder that left may have removed the file that we waited on.
		[ "$(readlink /proc/$$/fd/9)" != "$run/lock" ] || break
		continue
	fi
	# This run has reached one machine by two addresses. Its other session holds the lock for both.
	if [ "$turn" = first ] && [ "$(cat "$run/token" 2>/dev/null || true)" = "$token" ]; then
		echo held
		exec sed -n '/^release$/q' 9>&-
	fi
	# A heartbeat proves the holder alive. Without one, its lock is about to lapse.
	tries=$((tries + 1))
	if [ "$(cat "$run/beat" 2>/dev/null || true)" != "$beat_at_start" ] || [ "$tries" -ge 20 ]; then
		echo "busy $(cat "$run/holder" 2>/dev/null || true)"
		exit 0
	fi
done

if [ "$turn" = again ] && [ -e "$run/token" ] && [ "$(cat "$run/token")" != "$token" ]; then
	echo "busy $(cat "$run/holder")"
	exit 0
fi
printf '%s\n' "$holder" >"$run/holder"
printf '%s\n' "$token" >"$run/token"
if [ "$turn" = first ]; then
	take_turn
	exec 8>&-
fi
echo held

while beat=$(timeout 12 head -c 8 9>&-) && [ -n "$beat" ]; do
	if [ "$beat" = release ]; then
		# A command that still runs keeps the folder, so that the next run finds and awaits it.
		exec 8>>"$run/work"
		if flock -n 8; then rm -rf "$run"; fi
		exit 0
	fi
	echo "$beat" >"$run/beat"
done

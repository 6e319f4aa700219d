#!/bin/sh
# preflight-stop.sh ADDRESS [TOKEN]: end the listeners that preflight-probe.sh started on ADDRESS,
# those of one run or of all. Prints "stopped PORT" for each, and "received PORT" if a datagram waits there.
address=$1 token=${2:-}

# mark PID prints "ADDRESS TOKEN PORT" while that process is one of our listeners.
mark() { { tr '\0' '\n' <"/proc/$1/environ"; } 2>/dev/null | sed -n 's/^INSTALLER_PREFLIGHT=//p'; }

ended=
# shellcheck disable=SC2013 # process ids are single words
for pid in $(grep -lsx timeout /proc/[0-9]*/comm | cut -d/ -f3); do
	found=$(mark "$pid")
	case $found in "$address $token"*) ;; *) continue ;; esac
	port=${found##* }
	case $port in */udp)
		cat /proc/net/udp /proc/net/udp6 2>/dev/null | awk -v hex="$(printf ':%04X$' "${port%/*}")" -v port="$port" \
			'$2 ~ hex && $5 !~ /:0+$/ { print "received", port }'
		;;
	esac
	kill "$pid" 2>/dev/null && echo "stopped $port" && ended="$ended $pid"
done

# timeout outlives its child, so the port is free once it has gone.
tries=0
for pid in $ended; do
	while [ -n "$(mark "$pid")" ]; do
		tries=$((tries + 1))
		[ "$tries" -lt 500 ] || exit 1
		sleep 0.01
	done
done
echo end

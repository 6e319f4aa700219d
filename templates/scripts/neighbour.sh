#!/bin/sh
# neighbour.sh ADDRESS INTERFACE: print the MAC of whatever answers for the address on that link, if anything does.
. ./lib.sh
need ip
# What the kernel remembers may be from an earlier holder.
ip neighbour delete "$1" dev "$2" 2>/dev/null || true
ip neighbour replace "$1" dev "$2" nud none use
# The kernel asks now, and again after a second.
for _ in 1 2 3 4 5 6 7 8 9 10 11 12; do
	sleep 0.1
	mac=$(ip neighbour show to "$1" dev "$2" | sed -n 's/.*lladdr \([^ ]*\).*/\1/p')
	[ -z "$mac" ] || break
done
echo "$mac"

#!/bin/sh
# last-logs.sh [PROGRAM]...: print the end of each system pod's newest log, or of kubelet's if it started none of them.
[ $# -gt 0 ] || set -- etcd kube-apiserver
ending() { tail -n 50 "$1" | grep -v ' F $' | tail -n 3 | cut -d ' ' -f 4- | cut -c 1-300; }
found=
for name; do
	newest=
	for log in /var/log/pods/kube-system_"$name"-*/*/*.log /var/log/pods/kube-flannel_"$name"-*/*/*.log; do
		# shellcheck disable=SC3013 # dash, bash and busybox all have -nt
		if [ -s "$log" ] && { [ -z "$newest" ] || [ "$log" -nt "$newest" ]; }; then newest=$log; fi
	done
	[ -n "$newest" ] || continue
	# A container that has just started again has not yet said why it will end. The one before it has.
	starts=${newest##*/}
	before=${newest%/*}/$((${starts%%.*} - 1)).log
	if [ -s "$before" ] && [ $(($(date +%s) - $(stat -c %Y "$before"))) -lt 330 ] && ending "$newest" | tail -n 1 | grep -qE '^I[0-9]{4} |"level":"info"'; then
		newest=$before
	fi
	found=yes
	ending "$newest" | sed "s/^/    $name: /"
done
[ -n "$found" ] || journalctl --no-pager -o cat -n 3 -t kubelet | cut -c 1-300 | sed 's/^/    kubelet: /'

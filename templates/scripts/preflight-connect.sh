#!/bin/sh
# preflight-connect.sh: try each line of standard input, side by side, and print "result ID OUTCOME".
# The lines are "ID tcp HOST PORT", "ID udp HOST PORT" and "ID ping HOST PAYLOAD-BYTES".
PATH=$PATH:/usr/sbin:/sbin
unset BASH_ENV

tcp() {
	# shellcheck disable=SC2016 # bash expands these
	said=$(timeout 3 bash -c ': <>"/dev/tcp/$0/$1"' "$1" "$2" 2>&1)
	case $?:$said in
	0:*) echo ok ;;
	124:* | *"timed out"*) echo silent ;;
	*refused*) echo refused ;;
	*"No route"* | *unreachable* | *"not permitted"* | *"connect: Permission denied"*) echo unroutable ;;
	*"not known"* | *"name resolution"* | *"No address"*) echo unresolved ;;
	*) echo untried ;;
	esac
}

# A busy host, or one lost packet, must not pass for a firewall.
tcp_twice() {
	outcome=$(tcp "$@")
	if [ "$outcome" = silent ]; then tcp "$@"; else echo "$outcome"; fi
}

udp() {
	# shellcheck disable=SC2016 # bash expands these
	if timeout 3 bash -c 'for _ in 1 2 3; do echo preflight >"/dev/udp/$0/$1" || exit; done' "$1" "$2" 2>/dev/null; then
		echo ok
	else
		echo untried
	fi
}

# Only iputils' ping can forbid fragments.
whole_packet() {
	case $(ping -V 2>&1) in *iputils*) ;; *) echo untried && return ;; esac
	if ping -n -c 1 -W 1 -M "do" -s "$2" "$1" >/dev/null 2>&1; then
		echo ok
	elif ping -n -c 1 -W 1 "$1" >/dev/null 2>&1; then
		echo too-big
	else
		echo silent
	fi
}

running=0
while read -r id kind host number; do
	case $kind in
	tcp) echo "result $id $(tcp_twice "$host" "$number")" & ;;
	udp) echo "result $id $(udp "$host" "$number")" & ;;
	ping) echo "result $id $(whole_packet "$host" "$number")" & ;;
	esac
	running=$((running + 1))
	[ $((running % 128)) -ne 0 ] || wait
done
wait
echo end

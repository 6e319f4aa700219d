#!/bin/sh
# firewall.sh open ITEM...     open what an active firewalld or ufw keeps closed, noting each change first
# firewall.sh missing ITEM...  change nothing; print "firewall NAME", "closed ITEM" and "custom-rules"
# firewall.sh close            undo what is noted
# An ITEM is PORT/tcp, PORT/udp, a subnet to trust, or interface=NAME, which picks firewalld's zone.
set -euf
PATH=$PATH:/usr/sbin:/sbin
notes=${INSTALLER_FIREWALL_NOTES:-/etc/installer/firewall}
ufw_conf=${INSTALLER_UFW_CONF:-/etc/ufw/ufw.conf}

die() {
	echo "$*" >&2
	exit 1
}

firewalld_active() {
	command -v firewall-cmd >/dev/null && systemctl is-active --quiet firewalld 2>/dev/null
}

# ufw runs iptables, which loads modules, so it is not asked while its file says that it is off.
ufw_active() {
	command -v ufw >/dev/null && grep -qsi '^ENABLED=.\{0,1\}yes' "$ufw_conf" || return 1
	ufw_status=$(ufw status verbose) || die "ufw is enabled but does not tell its status"
	case $ufw_status in *"Status: active"*) ;; *) return 1 ;; esac
}

# covers ITEM LIST: whether LIST has the subnet, or the port in a form like 80, 80/tcp, 1-9/tcp or 1:9,80/tcp.
covers() {
	printf '%s\n' "$2" | awk -v item="$1" '
		BEGIN { split(item, want, "/") }
		{
			for (i = 1; i <= NF; i++) {
				if ($i == item) found = 1
				if (want[2] !~ /^(tcp|udp)$/ || $i !~ /^[0-9,:-]+(\/(tcp|udp))?$/) continue
				if (split($i, have, "/") == 2 && have[2] != want[2]) continue
				for (n = split(have[1], spans, ","); n > 0; n--) {
					last = split(spans[n], ends, /[:-]/)
					if (ends[1] + 0 <= want[1] + 0 && want[1] + 0 <= ends[last] + 0) found = 1
				}
			}
		}
		END { exit !found }'
}

# save replaces the notes with standard input's lines, and removes the file when there are none.
save() {
	kept=$(cat)
	if [ -z "$kept" ]; then
		rm -f "$notes" "$notes.new"
		return
	fi
	mkdir -p "${notes%/*}"
	printf 'format 1\n%s\n' "$kept" >"$notes.new"
	sync "$notes.new"
	mv "$notes.new" "$notes"
}

noted() { [ ! -e "$notes" ] || sed 1d "$notes"; }

forget() { noted | { grep -vxF -e "$1" || true; } | save; }

# change NOTE COMMAND...: the note comes first, so that an interrupted run leaves nothing unrecorded.
change() {
	note=$1
	shift
	if noted | grep -qxF -e "$note"; then
		"$@" >/dev/null || die "cannot open the firewall: $* failed"
		return
	fi
	{ noted && echo "$note"; } | save
	"$@" >/dev/null && return
	forget "$note"
	die "cannot open the firewall: $* failed"
}

# in_scope runtime|permanent ARG...
in_scope() {
	if [ "$1" = permanent ]; then
		shift
		firewall-cmd --permanent "$@"
	else
		shift
		firewall-cmd "$@"
	fi
}

# field NAME TEXT: one line of firewall-cmd --list-all.
field() { printf '%s\n' "$2" | sed -n "s/^ *$1: *//p"; }

# Both scopes are changed, because a reload would drop other programs' runtime rules.
with_firewalld() {
	zone=
	[ -z "$interface" ] || zone=$(firewall-cmd --get-zone-of-interface="$interface" 2>/dev/null) || zone=
	[ -n "$zone" ] || zone=$(firewall-cmd --get-default-zone)
	for scope in runtime permanent; do
		settings=$(in_scope "$scope" --zone="$zone" --list-all)
		trusted=$(in_scope "$scope" --zone=trusted --list-sources)
		for item in $items; do
			case $item in
			*/tcp | */udp)
				[ "$(field target "$settings")" != ACCEPT ] || continue
				kind=port where=$zone have=$(field ports "$settings")
				;;
			*) kind=source where=trusted have=$trusted ;;
			esac
			if covers "$item" "$have"; then continue; fi
			if [ "$action" = missing ]; then
				echo "closed $item"
			else
				change "firewalld $scope $where $kind $item" in_scope "$scope" --zone="$where" "--add-$kind=$item"
			fi
		done
		[ "$action" = missing ] || continue
		case $(field services "$settings") in *kube* | *etcd*) echo custom-rules ;; esac
		case $settings in *"rule "*accept*) echo custom-rules ;; esac
		for source in $trusted; do covers "$source" "$items" || echo custom-rules; done
		return
	done
}

has_rule() { printf '%s\n' "$rules" | grep -qxF -e "$1"; }

ufw_rules() {
	rules=$(ufw show added)
	rules=$(printf '%s\n' "$rules" | sed -n "s/ comment '.*//; s/^ufw //p")
}

# ufw_allow ITEM PREFIX MATCH, where PREFIX is empty or "route ".
ufw_allow() {
	if has_rule "${2}allow $3"; then return; fi
	if [ "$action" = missing ]; then
		echo "closed $1"
		return
	fi
	# ufw would replace such a rule with ours, and close could not bring it back.
	for verb in deny reject limit; do
		if has_rule "$2$verb $3"; then die "ufw has the rule \"$2$verb $3\", which the cluster cannot work with; delete it"; fi
	done
	# shellcheck disable=SC2086 # a rule is several words
	change "ufw ${2}allow $3" ufw ${2}allow $3
}

with_ufw() {
	ufw_rules
	allowed=$(printf '%s\n' "$rules" | awk '$1 == "allow" && NF == 2 { print $2 }')
	for item in $items; do
		case $item:$ufw_status in
		*"allow (incoming)"*) ;;
		*/tcp:* | */udp:*) covers "$item" "$allowed" || ufw_allow "$item" "" "$item" ;;
		*) ufw_allow "$item" "" "from $item" ;;
		esac
		case $item:$ufw_status in
		*/tcp:* | */udp:* | *"allow (routed)"*) ;;
		*)
			ufw_allow "$item" "route " "from $item"
			ufw_allow "$item" "route " "to $item"
			;;
		esac
	done
	[ "$action" = missing ] || return 0
	for source in $(printf '%s\n' "$rules" | awk '$1 == "allow" && ($2 == "from" || $2 == "in" || $2 == "to") { print $3 }'); do
		covers "$source" "$items" || echo custom-rules
	done
}

# undo NOTE-WORDS...: a note of a firewall that is not running stays for a later close.
undo() {
	line=$*
	case $1 in
	firewalld)
		firewalld_active || return 0
		have=$(in_scope "$2" --zone="$3" "--list-$4s")
		if covers "$5" "$have"; then in_scope "$2" --zone="$3" "--remove-$4=$5" >/dev/null; fi
		;;
	ufw)
		ufw_active || return 0
		ufw_rules
		shift
		if ! has_rule "$*"; then
			:
		elif [ "$1" = route ]; then
			shift
			ufw route delete "$@" >/dev/null
		else
			ufw delete "$@" >/dev/null
		fi
		;;
	*) die "$notes has a line that the installer did not write: $line" ;;
	esac
	forget "$line"
}

action=${1:-}
case $action in open | missing | close) shift ;; *) die "usage: firewall.sh open|missing ITEM... | close" ;; esac
items='' interface=''
for item; do
	case $item in
	interface=*) interface=${item#*=} ;;
	*[!0-9a-f:./tpu]* | /* | */) die "not a port or a subnet: $item" ;;
	*/*) items="$items $item" ;;
	*) die "not a port or a subnet: $item" ;;
	esac
done
if [ "$action" != missing ] && [ -e "$notes" ] && [ "$(head -n 1 "$notes")" != "format 1" ]; then
	die "$notes is not in format 1; use the newer installer that wrote it"
fi

if [ "$action" = close ]; then
	noted | while read -r entry; do
		# shellcheck disable=SC2086 # a note is several words
		[ -z "$entry" ] || undo $entry </dev/null
	done
	exit
fi
if firewalld_active; then
	[ "$action" = open ] || echo "firewall firewalld"
	with_firewalld
fi
if ufw_active; then
	[ "$action" = open ] || echo "firewall ufw"
	with_ufw
fi

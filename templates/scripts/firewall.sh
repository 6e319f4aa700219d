#!/bin/sh
# firewall.sh open ITEM...     have an active firewalld or ufw allow these, then drop every other rule that is noted
# firewall.sh pending ITEM...  change nothing; print "active NAME", and some of what open would do as "lacks ITEM" and "extra ITEM"
# firewall.sh missing ITEM...  change nothing; print "firewall NAME", "closed ITEM" and "custom-rules", and of ports that
#                              the installer has opened to some sources "limited PORT" and "admits ITEM"
# firewall.sh close            drop every rule that is noted
# An ITEM is PORT/tcp or PORT/udp for any source, the same with @SOURCE, or a subnet to trust. keep=ITEM is neither added nor
# dropped, and interface=NAME picks firewalld's zone.
#
# A rule is noted before it is added, unless it was there already. The functions pass rules as the notes have them, one a line:
#   firewalld runtime|permanent ZONE port|peer|source ITEM
#   ufw allow ITEM | ufw peer ITEM | ufw allow from ITEM | ufw route allow from|to ITEM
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

# minus LINES OTHERS: those of the lines that are not among the others.
minus() {
	printf '%s\n' "$2" -- "$1" | awk '$0 == "--" { second = 1; next } !second { other[$0]; next } NF && !($0 in other)'
}

# starting PREFIX LINES
starting() { printf '%s\n' "$2" | awk -v prefix="$1 " 'index($0, prefix) == 1'; }

# items_of RULES [WORD]: each item once, after the word.
items_of() { printf '%s\n' "$1" | awk -v word="${2:+$2 }" 'NF && !seen[$NF]++ { print word $NF }'; }

noted() { [ ! -e "$notes" ] || sed 1d "$notes"; }

# save RULES...: replace the notes, and remove the file when there are none.
save() {
	lines=$(printf '%s\n' "$@" | awk 'NF && !seen[$0]++')
	if [ -z "$lines" ]; then
		rm -f "$notes" "$notes.new"
		return
	fi
	mkdir -p "${notes%/*}"
	printf 'format 2\n%s\n' "$lines" >"$notes.new"
	sync -d "$notes.new"
	mv "$notes.new" "$notes"
}

forget() { save "$(minus "$(noted)" "$1")"; }

# in_zone SCOPE:ZONE ARG...
in_zone() {
	where=$1 && shift
	case $where in
	permanent:*) firewall-cmd --permanent --zone="${where#*:}" "$@" ;;
	*) firewall-cmd --zone="${where#*:}" "$@" ;;
	esac
}

# zones_of RULES: each SCOPE:ZONE once.
zones_of() { printf '%s\n' "$1" | awk 'NF && !seen[$2 ":" $3]++ { print $2 ":" $3 }'; }

# field NAME TEXT: one line of firewall-cmd --list-all.
field() { printf '%s\n' "$2" | sed -n "s/^ *$1: *//p"; }

# Both scopes are changed, because a reload would drop other programs' runtime rules. An ipset or a zone of our own would
# need that reload, so each source gets a rich rule.
firewalld_rules() {
	zone=
	[ -z "$interface" ] || zone=$(firewall-cmd --get-zone-of-interface="$interface" 2>/dev/null) || zone=
	[ -n "$zone" ] || zone=$(firewall-cmd --get-default-zone) || die "firewalld does not tell its default zone"
	for scope in runtime permanent; do
		for item in $items; do
			case $item in
			*@*) echo "firewalld $scope $zone peer $item" ;;
			*/tcp | */udp) echo "firewalld $scope $zone port $item" ;;
			*) echo "firewalld $scope trusted source $item" ;;
			esac
		done
	done
}

# firewalld_absent RULES [needed]: those that it does not have. With needed, not a port that its zone accepts anyway.
firewalld_absent() {
	for place in $(zones_of "$1"); do
		settings=$(in_zone "$place" --list-all) || die "firewalld does not tell the rules of the zone ${place#*:}"
		head="firewalld ${place%%:*} ${place#*:}"
		minus "$(starting "$head peer" "$1")" "$(printf '%s\n' "$settings" | awk -F '"' -v head="$head" '
			/^[ \t]*rule family="ipv[46]" source address="[^"]*" port port="[0-9]*" protocol="[a-z]*" accept$/ { print head, "peer", $6 "/" $8 "@" $4 }')"
		for kind in port source; do
			[ "${2:-}:$kind:$(field target "$settings")" != needed:port:ACCEPT ] || continue
			for item in $(items_of "$(starting "$head $kind" "$1")"); do
				covers "$item" "$(field "${kind}s" "$settings")" || echo "$head $kind $item"
			done
		done
	done
}

# firewalld_change add|remove RULES: as few commands as firewall-cmd allows, since each takes a good part of a second to start.
firewalld_change() {
	verb=$1 changes=$2
	for place in $(zones_of "$changes"); do
		for kind in port peer source; do
			set --
			for item in $(items_of "$(starting "firewalld ${place%%:*} ${place#*:} $kind" "$changes")"); do
				port=${item%@*} family=ipv4
				case $item in *:*) family=ipv6 ;; esac
				rule="rule family=\"$family\" source address=\"${item#*@}\" port port=\"${port%/*}\" protocol=\"${port#*/}\" accept"
				if [ $kind = peer ]; then set -- "$@" "--$verb-rich-rule=$rule"; else set -- "$@" "--$verb-$kind=$item"; fi
			done
			[ $# = 0 ] || in_zone "$place" "$@" >/dev/null || return
		done
	done
}

firewalld_custom() {
	settings=$(in_zone "$(zones_of "$1" | head -n 1)" --list-all)
	case $(field services "$settings") in *kube* | *etcd*) echo custom-rules ;; esac
	case $settings in *"rule "*accept*) echo custom-rules ;; esac
	for source in $(in_zone runtime:trusted --list-sources); do covers "$source" "$items" || echo custom-rules; done
}

ufw_rules() {
	for item in $items; do
		case $item in
		*@*) echo "ufw peer $item" ;;
		*/tcp | */udp) echo "ufw allow $item" ;;
		*) printf '%s\n' "ufw allow from $item" "ufw route allow from $item" "ufw route allow to $item" ;;
		esac
	done
}

ufw_added() {
	added=$(ufw show added) || die "ufw does not tell its rules"
	printf '%s\n' "$added" | sed -n "s/ comment '.*//; /^ufw /p"
}

# in_ufw_words RULES
in_ufw_words() { printf '%s\n' "$1" | sed 's|^ufw peer \([0-9]*\)/\([a-z]*\)@\(.*\)|ufw allow from \3 to any port \1 proto \2|'; }

# ufw_absent RULES [needed]: those that it does not have. With needed, not those that a default or a wider port rule makes needless.
ufw_absent() {
	added=$(ufw_added) || exit
	allowed=$(printf '%s\n' "$added" | awk '$2 == "allow" && NF == 3 { print $3 }')
	minus "$1" "$(printf '%s\n' "$added" | sed 's|^ufw allow from \([^ ]*\) to any port \([0-9]*\) proto \([a-z]*\)$|ufw peer \2/\3@\1|')" |
		while read -r rule; do
			case ${2:-}:$rule:$ufw_status in
			"needed:ufw allow "*"allow (incoming)"* | "needed:ufw route "*"allow (routed)"*) ;;
			"needed:ufw allow "[0-9]*) covers "${rule##* }" "$allowed" || echo "$rule" ;;
			*) echo "$rule" ;;
			esac
		done
}

# ufw would replace the very opposite of a rule with ours, and close could not bring it back. A ban of the port would come first.
ufw_refuse_bans() {
	added=$(ufw_added) || exit
	opened=$(in_ufw_words "$1" && printf '%s\n' "$1" | sed -n 's/^ufw peer \(.*\)@.*/ufw allow \1/p')
	bans=$(for verb in deny reject limit; do printf '%s\n' "$opened" | sed "s/ allow / $verb /"; done)
	ban=$(minus "$added" "$(minus "$added" "$bans")" | head -n 1)
	[ -z "$ban" ] || die "ufw has the rule \"${ban#ufw }\", which the cluster cannot work with; delete it"
}

# ufw_change add|remove RULES
ufw_change() {
	[ "$1" = remove ] || ufw_refuse_bans "$2"
	in_ufw_words "$2" | while read -r _ words; do
		case $1:$words in
		remove:route*) words="route delete ${words#route }" ;;
		remove:*) words="delete $words" ;;
		esac
		# shellcheck disable=SC2086 # a rule is several words
		ufw $words >/dev/null </dev/null || exit
	done
}

ufw_custom() {
	for source in $(ufw_added | awk '$2 == "allow" && ($3 == "from" || $3 == "in" || $3 == "to") { print $4 }'); do
		covers "$source" "$items" || echo custom-rules
	done
}

# add FIREWALL RULES: it looks again afterwards, since firewall-cmd succeeds if any one of its changes does.
add() {
	lacking=$("$1_absent" "$2" needed)
	[ -n "$lacking" ] || return 0
	before=$(noted)
	save "$before" "$lacking"
	("$1_change" add "$lacking") || true
	lacking=$("$1_absent" "$lacking")
	[ -n "$lacking" ] || return 0
	forget "$(minus "$lacking" "$before")"
	die "cannot open the firewall: $1 did not take $(items_of "$lacking" | head -n 1)"
}

# drop FIREWALL RULES: the notes go last, so that a full disk keeps no rule.
drop() {
	[ -n "$2" ] || return 0
	gone=$("$1_absent" "$2")
	present=$(minus "$2" "$gone")
	if [ -n "$present" ]; then
		("$1_change" remove "$present") || true
		gone=$("$1_absent" "$present")
		present=$(minus "$present" "$gone")
		[ -z "$present" ] || die "cannot close the firewall: $1 did not drop $(items_of "$present" | head -n 1)"
	fi
	forget "$2"
}

# unwanted FIREWALL RULES: the noted ones that are neither among these nor to be kept.
unwanted() {
	printf '%s\n' "$kept" "$(minus "$(starting "$1" "$(noted)")" "$2")" | awk 'NR == 1 { for (i = 1; i <= NF; i++) kept[$i]; next } NF && !($NF in kept)'
}

# survey FIREWALL RULES: for the preflight, to which only the running firewall matters.
survey() {
	echo "firewall $1"
	peers=$(starting "$1" "$(noted)" | awk '$(NF - 1) == "peer" && $2 != "permanent"')
	absent=$("$1_absent" "$(printf '%s\n' "$2" "$peers" | grep -v '^firewalld permanent')" needed)
	limited=$(items_of "$peers" | sed 's/@.*//' | sort -u)
	for item in $(minus "$(items_of "$(minus "$absent" "$peers")")" "$limited"); do echo "closed $item"; done
	items_of "$limited" limited
	items_of "$(minus "$peers" "$absent")" admits
	"$1_custom" "$2"
}

action=${1:-}
case $action in open | pending | missing | close) shift ;; *) die "usage: firewall.sh open|pending|missing ITEM... | close" ;; esac
items='' kept='' interface=''
for item; do
	case ${item#keep=} in
	interface=*) interface=${item#*=} && continue ;;
	*[!0-9a-f:./tpu@]* | [/@]* | *[/@]) die "not a port or a subnet: $item" ;;
	*/*) ;;
	*) die "not a port or a subnet: $item" ;;
	esac
	case $item in keep=*) kept="$kept ${item#*=}" ;; *) items="$items $item" ;; esac
done
if [ "$action" != missing ] && [ -e "$notes" ]; then
	case $(head -n 1 "$notes") in "format 1" | "format 2") ;; *) die "$notes is not in format 1 or 2; use the newer installer that wrote it" ;; esac
	foreign=$(noted | grep -vE '^(firewalld |ufw |$)' | head -n 1)
	[ -z "$foreign" ] || die "$notes has a line that the installer did not write: $foreign"
fi

# The notes of a firewall that is not running stay for a later run.
for program in firewalld ufw; do
	[ "$action" != close ] || [ -e "$notes" ] || break
	"${program}_active" || continue
	wanted=$("${program}_rules")
	case $action in
	missing) survey $program "$wanted" ;;
	pending)
		echo "active $program"
		lacking=$("${program}_absent" "$wanted" needed)
		items_of "$lacking" lacks | sed -n 1,3p
		items_of "$(unwanted $program "$wanted")" extra | sed -n 1,3p
		;;
	*)
		# No host is shut out for a moment: its new rule is in force before an old one goes.
		add $program "$wanted"
		drop $program "$(unwanted $program "$wanted")"
		;;
	esac
done

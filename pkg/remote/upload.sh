# shellcheck shell=sh disable=SC2317 # each calls the functions by name
# Receives files, and puts them in place only if all of them arrive whole.
# Arguments: FOLDERS-OF-SFTP-SERVER RECEIPT, then PART TARGET MODE SIZE SHA256 ON-HOST for each file.
folders=$1 receipt=$2
shift 2

die() { printf '%s\n' "$*" >&2; exit 1; }
each() {
	action=$1
	shift
	while [ $# -gt 0 ]; do
		"$action" "$1" "$2" "$3" "$4" "$5" "$6"
		shift 6
	done
}
prepare() {
	[ ! -d "$2" ] || die "$2 is a folder"
	[ -d "${1%/*}/" ] || mkdir -p "${1%/*}"
	umask 077
	true >"$1"
	umask 022
}
receive() {
	[ -z "$6" ] || return 0
	said=$(dd of="$1" bs=65536 count="$4" iflag=fullblock,count_bytes status=none 2>&1) || die "cannot write $2: $(echo "$said" | head -n 1)"
}
take() {
	[ -n "$6" ] || return 0
	# A file that has no name yet needs no copy.
	if [ "$(stat -Lc %h "$6")" = 0 ] && ln -fL "$6" "$1"; then return 0; fi 2>/dev/null
	# Some ln remove the private part before they fail.
	(umask 077 && cat "$6" >"$1")
}
check() {
	size=$(wc -c <"$1")
	[ "$size" -eq "$4" ] || die "$2 arrived with $size bytes, not $4"
	if [ -n "$5" ]; then
		sum=$(sha256sum <"$1")
		[ "${sum%% *}" = "$5" ] || die "$2 arrived with SHA-256 ${sum%% *}, not $5"
	fi
	chmod "$3" "$1"
}
place() {
	mv -f "$1" "$2"
	if [ -e /sys/fs/selinux/enforce ]; then restorecon "$2" 2>/dev/null || true; fi
}
discard() { [ ! -e "$1" ] || rm -f "$1"; }

# A signal ends the subshell; this shell stays to clear up.
trap true HUP INT TERM PIPE
(
	set -e
	each prepare "$@"
	server=
	for folder in $folders; do
		if [ -x "$folder/sftp-server" ]; then server=$folder/sftp-server && break; fi
	done
	# The receipt tells a sender that finished from one that was cut off.
	if [ -n "$server" ]; then
		echo sftp
		"$server"
		[ -d "$receipt" ] || die "the upload was cut short"
	else
		echo stream
		each receive "$@"
		read -r line || line=
		[ "$line" = "${receipt##*/}" ] || die "the upload was cut short"
	fi
	each take "$@"
	each check "$@"
	each place "$@"
)
status=$?
each discard "$@"
[ ! -d "$receipt" ] || rmdir "$receipt"
exit $status

# shellcheck shell=sh
# Joins standard input and output to TCP port $2 of $1. One line says that it is ready.
if command -v bash >/dev/null; then
	# sshd reports the end of the output only once nothing holds either stream open.
	# shellcheck disable=SC2016
	exec bash --norc -c 'exec 3<>"/dev/tcp/$1/$2" || exit; echo connected; cat <&3 2>&- & exec >/dev/null 2>&1; cat >&3; kill $!' relay "$1" "$2"
elif command -v socat >/dev/null; then
	case $1 in *:*) set -- "[$1]" "$2" ;; esac
	echo started
	exec socat - "TCP:$1:$2"
elif command -v nc >/dev/null; then
	echo started
	exec nc "$1" "$2"
fi
echo "sshd does not forward connections, and there is no bash, socat or nc to relay them" >&2
exit 1

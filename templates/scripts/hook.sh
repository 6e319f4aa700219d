#!/bin/sh
# hook.sh STAMP DIGEST SECONDS [NAME=VALUE]...: put a hook's files in place and run its script, unless that was done.
# The digest covers the hook's files, which may be secret.
. ./lib.sh
name=$1 digest=$2 seconds=$3 script=/etc/installer/hook
shift 3
if [ "$(cat "$stamps/$name" 2>/dev/null)" = "$digest" ]; then exit 0; fi
rm -f "$script"
trap 'rm -f "$script" "$run/hook.log" "$run/hook.group"' EXIT
receive
if [ -e "$script" ]; then
	# What the script leaves running must hold neither the host's turn nor the connection.
	code=0
	(umask 077 && : >"$run/hook.log")
	# shellcheck disable=SC2016
	sh -c 'echo $$ >"$0" && exec "$@"' "$run/hook.group" \
		timeout -k 10 "$seconds" env -u INSTALLER_RUN "$@" "$script" </dev/null >>"$run/hook.log" 2>&1 8>&- || code=$?
	# timeout waits for the script alone, and that of uutils kills nothing else either.
	case $code in 124 | 137) kill -9 "-$(cat "$run/hook.group")" 2>/dev/null || true ;; esac
	if [ $code != 0 ]; then
		tail -n 20 "$run/hook.log" >&2
		[ $code != 124 ] || echo "the script did not end within $seconds seconds" >&2
		# Its own code could pass for one of the installer's.
		echo "the script exited with code $code" >&2
		exit 1
	fi
fi
(umask 077 && rm -f "$run/stamp" && stamp "$name" "$digest" && rm -f "$run/stamp")

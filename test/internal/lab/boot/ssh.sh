#!/bin/sh
# Stands in for ssh, scp and sftp under `lab run`. They find ~ in /etc/passwd, and would use root's real files.
config=$HOME/.ssh/config
[ -e "$config" ] || config=/dev/null
joined=$(dirname "$0")/../ssh_config
printf 'Include %s\nHost *\nIdentityFile %s\nUserKnownHostsFile %s\n' \
	"$config" "$HOME/.ssh/id_ed25519" "$HOME/.ssh/known_hosts" >"$joined.$$"
mv "$joined.$$" "$joined"
exec "/usr/bin/$(basename "$0")" -F "$joined" "$@"

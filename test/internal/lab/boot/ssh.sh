#!/bin/sh
# Stands in for ssh, scp and sftp under `lab run`. They find ~ in /etc/passwd, and would use root's real files.
joined=$(dirname "$0")/../ssh_config
printf 'Include %s\nHost *\nIdentityFile %s\nUserKnownHostsFile %s\n' \
	"$HOME/.ssh/config" "$HOME/.ssh/id_ed25519" "$HOME/.ssh/known_hosts" >"$joined.$$"
mv "$joined.$$" "$joined"
exec "/usr/bin/$(basename "$0")" -F "$joined" "$@"

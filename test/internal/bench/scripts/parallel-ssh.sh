#!/bin/sh
# parallel-ssh.sh CONFIG N COMMAND...: run each command on all of ./hosts, N at a time, before the next command.
set -eu
config=$1 concurrency=$2
shift 2
for command; do
	xargs -a hosts -P "$concurrency" -I '{}' /usr/bin/ssh -n -F "$config" '{}' "$command"
done

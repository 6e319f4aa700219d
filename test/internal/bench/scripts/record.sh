#!/bin/bash
# A forced command of sshd. It keeps each command and its input in /root/replay, as N.cmd and N.in, and runs it.
n=1
until mkdir "/root/replay/$n" 2>/dev/null; do n=$((n + 1)); done
printf '%s\n' "${SSH_ORIGINAL_COMMAND:?}" >"/root/replay/$n.cmd"
: >"/root/replay/$n.in"
exec bash -c "$SSH_ORIGINAL_COMMAND" < <(exec tee "/root/replay/$n.in" 2>/dev/null)

#!/bin/sh
# Wait until the enforcer of NetworkPolicy has ended, and remove its rules. They drop the packets that it is not there to judge.
. ./lib.sh

enforcer_runs() {
	grep -slx netpol /proc/[0-9]*/comm | while read -r name; do
		if grep -qsxzF -- "--nfqueue-id=$policy_queue" "${name%comm}cmdline"; then echo yes; fi
	done | grep -q yes
}

rounds=0
while enforcer_runs; do
	if [ $((rounds += 1)) -gt 450 ]; then
		echo "kubelet has not ended the pod installer-network-policies" >&2
		exit 1
	fi
	sleep 0.2
done
clear_policy_rules

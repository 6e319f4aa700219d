#!/bin/sh
# Print "PROGRAM COUNT" with how often kubelet, and the containers of each of the system's pods, have been started again.
echo "kubelet $(systemctl show -p NRestarts kubelet | cut -d = -f 2)"
# kubelet names a container's log after that count.
for log in /var/log/pods/kube-system_*/*/*.log /var/log/pods/kube-flannel_*/*/*.log; do
	[ -f "$log" ] || continue
	folder=${log%/*} count=${log##*/}
	echo "${folder#/var/log/pods/} ${count%.log}"
done

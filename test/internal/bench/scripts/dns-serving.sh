#!/bin/sh
# dns-serving.sh: return once the cluster's DNS Service gives this host the right address for the API.
# It runs in a mount namespace of its own, so the host keeps its resolver.
set -eu
printf 'nameserver 198.19.0.10\noptions timeout:1 attempts:1\n' >/run/bench-resolv.conf
mount --bind /run/bench-resolv.conf /etc/resolv.conf
until getent ahostsv4 kubernetes.default.svc.cluster.local. | grep -q '^198\.19\.0\.1 '; do sleep 0.1; done

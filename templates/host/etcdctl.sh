#!/bin/sh
# Written by installer. It runs the etcdctl of this master's own etcd, logged in to that etcd, and needs no API.
# The program runs on the host, so paths mean what they seem to. Flags and ETCDCTL_ variables override the defaults.
set -eu
export PATH="$PATH:/usr/local/bin" CONTAINERD_SUPPRESS_DEPRECATION_WARNINGS=1
fail() { echo "etcdctl: $1" >&2 && exit 1; }
[ "$(id -u)" = 0 ] || fail "only root can read etcd's keys; use sudo"

flag() { sed -n "s/^ *- --$1=//p" /etc/kubernetes/manifests/etcd.yaml 2>/dev/null | tail -n 1; }
name=$(flag name)
label='labels."io.kubernetes'
ids=$(ctr -n k8s.io containers list --quiet \
	"$label.pod.namespace\"==kube-system,$label.pod.name\"==\"etcd-$name\",$label.container.name\"==etcd" 2>/dev/null) ||
	fail "containerd does not answer; start it, or use another master"
pid=$(ctr -n k8s.io tasks list | ids=$ids awk '$3 == "RUNNING" && index(ENVIRON["ids"], $1) { print $2; exit }')
[ -n "$pid" ] || fail "etcd does not run on this master; use another, and see why with: installer logs etcd"
program=/proc/$pid/root/usr/local/bin/etcdctl
# An absolute link would lead out of the image, and perhaps back to this script.
if [ -L "$program" ] || [ ! -x "$program" ]; then fail "etcd's image has no /usr/local/bin/etcdctl"; fi

pki=/etc/kubernetes/pki/etcd
endpoints=$(flag advertise-client-urls)
export ETCDCTL_ENDPOINTS="${ETCDCTL_ENDPOINTS:-$endpoints}" ETCDCTL_CACERT="${ETCDCTL_CACERT:-$pki/ca.crt}"
export ETCDCTL_CERT="${ETCDCTL_CERT:-$pki/healthcheck-client.crt}" ETCDCTL_KEY="${ETCDCTL_KEY:-$pki/healthcheck-client.key}"
# etcdctl refuses a flag beside its variable.
for argument; do
	case ${argument%%=*} in
	--) break ;;
	--endpoints) unset ETCDCTL_ENDPOINTS ;;
	--cacert) unset ETCDCTL_CACERT ;;
	--cert) unset ETCDCTL_CERT ;;
	--key) unset ETCDCTL_KEY ;;
	esac
done
unset HTTPS_PROXY https_proxy
exec "$program" "$@"

#!/bin/sh
# staged.sh master|worker: fail unless this host has its programs and images, and nothing of Kubernetes has run on it.
set -eu
fail() { echo "$*" >&2 && exit 1; }
programs='containerd runc kubeadm kubelet /opt/cni/bin/bridge' images='pause kube-proxy coredns flannel'
if [ "$1" = master ]; then
	programs="$programs kubectl" images="$images etcd kube-apiserver kube-controller-manager kube-scheduler"
fi
for program in $programs; do command -v "$program" || fail "it lacks $program"; done
held=$(ctr -n k8s.io images list --quiet)
for image in $images; do echo "$held" | grep "/$image:" || fail "it lacks the image $image"; done
[ "$(systemctl show --property=ExecMainStartTimestampMonotonic --value kubelet)" = 0 ] || fail "kubelet has run"
[ -z "$(ctr -n k8s.io containers list --quiet)" ] || fail "it has containers"
for path in /var/lib/kubelet/config.yaml /etc/kubernetes/manifests/etcd.yaml /etc/kubernetes/manifests/kube-apiserver.yaml; do
	[ ! -e "$path" ] || fail "kubeadm has written $path"
done

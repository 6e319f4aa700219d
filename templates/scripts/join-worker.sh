#!/bin/sh
# join-worker.sh [stamp:NAME=VALUE | made:PATH]...: join this worker through its own VIP, from any state that an earlier try left.
. ./lib.sh
trap 'rm -f "$run/discovery.conf" /etc/kubernetes/bootstrap-kubelet.conf' EXIT
rm -f "$stamps/started" "$stamps/updating" "$stamps/keys"
systemctl stop kubelet
rm -f /etc/kubernetes/kubelet.conf /etc/kubernetes/bootstrap-kubelet.conf /etc/kubernetes/pki/ca.crt \
	/var/lib/kubelet/config.yaml /var/lib/kubelet/pki/kubelet-client-*.pem /var/lib/kubelet/pki/kubelet-server-*.pem
receive
before_kubeadm

# kubeadm calls the API before it starts kubelet, so the VIP cannot wait for its pod.
installer-vip sync --config /etc/installer/vip/config.json
kubeadm join --config /etc/installer/kubeadm.yaml <"$run/discovery.conf"
sync -f /etc/kubernetes /var/lib/kubelet
note_made "$@"
write_stamps "$@"
stamp untried yes
stamp started yes

#!/bin/bash
# by-hand.sh stage|build|both|join: the baseline. It makes a cluster as kubeadm's manual does, as fast as a careful script can.
# "stage" puts programs and images on the hosts, and "build" runs kubeadm on staged hosts.
# "join" adds the one bare host in WORKERS to a cluster that this script has made.
# KIT is the folder from `lab kit`, MASTERS and WORKERS list addresses, and KUBERNETES is the release.
# ssh_config, flannel.yaml and the lab's Clusterfile are in the current folder.
set -euo pipefail
part=$1
read -ra masters <<<"${MASTERS:?}"
read -ra workers <<<"${WORKERS?}"
first=${masters[0]}
# The manual wants a load balancer behind this name. Going without one only saves the baseline time.
endpoint=api.by-hand.test
lenient=--ignore-preflight-errors=SystemVerification
certificate_key=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')

on() { /usr/bin/ssh -F ssh_config "$@"; }
note() { echo "${SECONDS}s $*"; }
image() { grep "/$1:" "${KIT:?}/images.txt"; }

# unpack HOST NAME FOLDER
unpack() {
	if [ -e "$KIT/$2.tar.gz" ]; then
		on "$1" "mkdir -p $3 && tar -xzf - -C $3" <"$KIT/$2.tar.gz"
	else
		on "$1" "mkdir -p $3 && tar -xf - -C $3" <"$KIT/$2.tar"
	fi
}

configure() {
	on "$1" sh -e <<EOF
echo '$first $endpoint' >>/etc/hosts
printf '%s = 1\n' net.ipv4.ip_forward net.bridge.bridge-nf-call-iptables >/etc/sysctl.d/kubernetes.conf
sysctl -qp /etc/sysctl.d/kubernetes.conf
mkdir -p /etc/containerd /etc/cni/net.d
cat >/etc/containerd/config.toml <<'END'
version = 3
[plugins.'io.containerd.cri.v1.images'.pinned_images]
sandbox = '$(image pause)'
[plugins.'io.containerd.cri.v1.runtime']
restrict_oom_score_adj = true
[plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.runc.options]
SystemdCgroup = true
END
cat >/etc/systemd/system/containerd.service <<'END'
[Service]
Type=notify
ExecStart=/usr/local/bin/containerd
Delegate=yes
KillMode=process
Restart=always
TasksMax=infinity
[Install]
WantedBy=multi-user.target
END
cat >/etc/systemd/system/kubelet.service <<'END'
[Unit]
StartLimitIntervalSec=0
[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=/usr/local/bin/kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml \$KUBELET_KUBEADM_ARGS
Restart=always
RestartSec=10
[Install]
WantedBy=multi-user.target
END
systemctl enable --quiet containerd kubelet
systemctl start containerd
EOF
}

# stage HOST master|worker
stage() {
	[ "$part" != build ] || return 0
	local programs=(runc kubeadm kubelet)
	[ "$2" = worker ] || programs+=(kubectl)
	# The first command also opens the connection that the others share.
	unpack "$1" containerd /usr/local
	{
		tar -cf - -C "$KIT" "${programs[@]}" | on "$1" tar -xf - -C /usr/local/bin
		unpack "$1" cni /opt/cni/bin
	} &
	local sending=$!
	configure "$1"
	on "$1" ctr -n k8s.io images import --local - <"$KIT/$2-images.tar" >/dev/null
	wait "$sending"
	note "$1 is staged"
}

# The documents after the Clusterfile's first are what kubelet and kube-proxy need on the lab's hosts.
initialise() {
	on "$first" "cat >kubeadm.yaml && kubeadm init --config kubeadm.yaml --upload-certs $lenient" <<EOF
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
certificateKey: "$certificate_key"
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: ${KUBERNETES:?}
controlPlaneEndpoint: $endpoint:6443
encryptionAlgorithm: ECDSA-P256
networking:
  podSubnet: 100.64.0.0/16
  serviceSubnet: 198.19.0.0/22
$(sed -n '/^---$/,$p' Clusterfile)
EOF
	on -n "$first" kubeadm token create --print-join-command >join-command
	note "$first is initialised"
}

# connect HOST does the job of flannel's own CNI plugin, which the lab lacks: it hands flanneld's subnet to the bridge plugin.
# Like that plugin, it holds pods back until Services work. A CoreDNS that starts sooner loses half a minute.
connect() {
	on "$1" sh -e <<'EOF'
until [ -s /run/flannel/subnet.env ] && curl -ks -o /dev/null --connect-timeout 0.2 https://198.19.0.1/livez; do sleep 0.1; done
. /run/flannel/subnet.env
cat >/etc/cni/net.d/.new <<END
{"cniVersion": "1.0.0", "name": "cbr0", "plugins": [
  {"type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true, "mtu": $FLANNEL_MTU,
   "ipam": {"type": "host-local", "subnet": "${FLANNEL_SUBNET%.*}.0/24"}},
  {"type": "portmap", "capabilities": {"portMappings": true}}]}
END
mv /etc/cni/net.d/.new /etc/cni/net.d/10-flannel.conflist
EOF
	note "$1 has its pod network"
}

# follow HOST master|worker: a host waits only for its own files and the first master. etcd takes new members in turn.
follow() {
	exec 9>&-
	stage "$1" "$2"
	[ "$part" != stage ] || return 0
	flock --shared founded test -s join-command
	if [ "$2" = master ]; then
		flock masters-turn /usr/bin/ssh -nF ssh_config "$1" "$(cat join-command) $lenient --control-plane --certificate-key $certificate_key"
	else
		on -n "$1" "$(cat join-command) $lenient"
	fi
	note "$1 has joined"
	connect "$1"
}

if [ "$part" = join ]; then
	on -n "$first" kubeadm token create --print-join-command >join-command &
	asking=$!
	stage "${workers[0]}" worker
	wait "$asking"
	on -n "${workers[0]}" "$(cat join-command) $lenient"
	note "${workers[0]} has joined"
	connect "${workers[0]}"
	exit
fi

exec 9>founded
flock 9
pids=()
for host in "${masters[@]:1}"; do
	follow "$host" master &
	pids+=($!)
done
for host in "${workers[@]}"; do
	follow "$host" worker &
	pids+=($!)
done

stage "$first" master
if [ "$part" != stage ]; then
	initialise
	flock --unlock 9
	sed "s|FLANNEL_IMAGE|$(image flannel)|; s|API_NAME|$endpoint|" flannel.yaml |
		on "$first" kubectl --kubeconfig /etc/kubernetes/admin.conf create -f -
	connect "$first"
fi
for pid in "${pids[@]}"; do wait "$pid"; done

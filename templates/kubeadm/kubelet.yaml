apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: systemd
# All nodes share this document, so it must not take the resolver of the master that uploads it.
resolvConf: /etc/resolv.conf

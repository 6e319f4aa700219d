apiVersion: kubeadm.k8s.io/v1beta4
kind: JoinConfiguration
discovery:
  file:
    kubeConfigPath: /run/installer/discovery.conf
timeouts:
  discovery: 1m
  tlsBootstrap: 3m

apiVersion: kubeadm.k8s.io/v1beta4
kind: JoinConfiguration
discovery:
  file:
    kubeConfigPath: /dev/stdin
timeouts:
  discovery: 1m
  tlsBootstrap: 3m

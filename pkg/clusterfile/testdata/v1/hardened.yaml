apiVersion: installer/v1
kind: Cluster
metadata: {name: prod}
spec:
  kubernetes: v1.34.3
  masters: [192.0.2.11]
  hardening: cis
  versions: {containerd: 2.3.8, runc: 1.4.5, etcd: 3.6.14-0}
  network: {policy: none}
  etcd:
    backup: {schedule: never}
  artifacts:
    acceptDigests: ["sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"]

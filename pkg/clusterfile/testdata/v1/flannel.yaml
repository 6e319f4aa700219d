apiVersion: installer/v1
kind: Cluster
metadata: {name: tunnelled}
spec:
  kubernetes: v1.37.2
  masters: [192.0.2.11]
  network: {flannel: {backend: wireguard, port: 51900}}

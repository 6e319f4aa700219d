apiVersion: installer/v1
kind: Cluster
metadata: {name: away}
spec:
  kubernetes: v1.37.2
  masters: [192.0.2.11-192.0.2.12, {address: 192.0.2.13, maintenance: true}]
  nodes:
    - {address: 192.0.2.21-192.0.2.22, maintenance: true}
    - 192.0.2.23

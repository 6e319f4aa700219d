apiVersion: installer/v1
kind: Cluster
metadata: {name: floating}
spec:
  kubernetes: v1.37.2
  masters: [192.0.2.11-192.0.2.13]
  api:
    floatingAddress: 192.0.2.10
  preflight:
    ignore: [floating-address]

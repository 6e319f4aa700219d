apiVersion: installer/v1
kind: Cluster
metadata: {name: prod}
spec:
  kubernetes: v1.37.2
  masters: [192.0.2.11, 192.0.2.12]
  network: {flannel: {backend: wireguard, port: 51900}}
  etcd:
    backup: null
    external:
      endpoints: ["https://192.0.2.31:2379"]
      caFile: etcd/ca.crt
      certFile: etcd/client.crt
      keyFile: etcd/client.key

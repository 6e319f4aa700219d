apiVersion: sealer.io/v2
kind: Cluster
metadata:
  name: site
spec:
  image: docker.io/sealerio/kubernetes:v1-35-4-sealerio-2
  env:
    - CertSANs=a.example.com,b.example.com
    - IPvsVIPv4=10.103.97.2
    - RegistryPassword=hunter2
  ssh:
    passwd: 007700
    port: "2022"
    encrypted: false
  hosts:
    - ips: [198.51.100.1, 198.51.100.2, 198.51.100.3]
      roles: [master]
      ssh: {}
    - ips: [198.51.100.8, 198.51.100.9]
      roles: [node, storage]
      taints: ["disk=:NoSchedule", "old-"]
---
apiVersion: sealer.io/v1
kind: Plugin
metadata: {name: tune}
spec: {type: SHELL, action: pre-init-host, data: "true"}
---
kind: ClusterConfiguration
networking:
  podSubnet: 10.128.0.0/14
apiServer:
  extraArgs:
    event-ttl: 3h

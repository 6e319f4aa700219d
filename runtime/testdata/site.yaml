apiVersion: installer/v1
kind: Cluster
metadata: {name: site}
spec:
  kubernetes: v1.37.2
  masters: [192.0.2.11]
  nodes: [192.0.2.21]
  network: {cni: none, proxyMode: none}
  registry:
    local: {enabled: true, username: site, password: hunter2}
    mirrors: [{registry: docker.io, urls: ["https://mirror.example.com:5443/hub", "http://192.0.2.1"]}]
    external:
      - {address: "mirror.example.com:5443", username: puller, password: hunter2}
      - {address: plain.example.com, plainHTTP: true}
  addons: [{name: cilium, chart: "oci://example.com/cilium", version: 1.0.0, podNetwork: true}]

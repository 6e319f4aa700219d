# Every field of the Cluster document, and one overlay of each kind.
apiVersion: installer/v1
kind: Cluster
metadata:
  name: full
spec:
  kubernetes: v1.36.1
  versions: {containerd: 2.3.8, runc: 1.4.5, etcd: 3.6.14-0}
  ssh:
    user: ops
    port: 2200
    keyFile: ~/.ssh/id_ed25519
    passphrase: {file: /keys/passphrase}
    password: {env: PASSWORD}
    sudoPassword: {prompt: true}
    hostKeys: strict
    bastion: {address: jump.example.com, user: jump, port: 2022, keyFile: /keys/jump, password: {env: JUMP}}
  masters:
    - {address: 198.51.100.1-198.51.100.3, schedulable: true}
  nodes:
    - address: gpu.example.com:22
      name: gpu
      pool: gpu
      maintenance: true
      nodeIP: [198.51.100.9, "2001:db8::9"]
      labels: {example.com/gpu: true, empty: , "on": 1.10}
      taints: ["gpu=true:NoSchedule", {key: spot, effect: NoExecute}]
      ssh: {user: admin, hostKeys: accept-new, bastion: "me@[2001:db8::1]:23"}
  api:
    domain: api.internal
    vip: 198.18.0.1
    vipMode: nftables
    vipMetrics: "[::1]:9000"
    floatingAddress: 192.0.2.10
    publicAddress: k8s.example.com:443
    extraSANs: ["*.example.com", 203.0.113.1]
  network:
    podSubnet: 10.32.0.0/16,fd00:32::/56
    serviceSubnet: [10.33.0.0/20, "fd00:33::/112"]
    dnsDomain: example.internal
    cni: none
    existing: true
    policy: none
    proxyMode: nftables
  certificates: {keyType: RSA-3072, lifetime: 90d, caLifetime: 20y, ca: {cert: pki/ca.crt, key: pki/ca.key}}
  hardening: cis
  etcd:
    backup: {schedule: 6h, keep: 20, dir: /var/backups/etcd}
  containerd:
    existing: false
    config: |
      [debug]
        level = "warn"
  dataDirs: {containerd: /data/containerd, kubelet: /data/kubelet, etcd: /data/etcd/, installer: /opt/installer}
  artifacts:
    mirrors: {registry.example.com: "https://mirror.example.com:5000/k8s"}
    images: [registry.example.com/team/app:1.2]
    bundle: site.bundle
    acceptDigests: ["sha256:5d415d415d415d415d415d415d415d415d415d415d415d415d415d415d415d41"]
  registry:
    mirrors: [{registry: docker.io, urls: ["https://mirror.example.com/hub"]}]
    external:
      - {address: mirror.example.com, ca: ca.crt, username: robot, password: {env: ROBOT}}
      - {address: "192.0.2.5:5000", plainHTTP: true}
    local: {enabled: true, username: site, password: {env: SITE}, images: [busybox]}
  addons:
    - {name: network, manifest: network.yaml, podNetwork: true, images: [example.com/agent:1]}
    - {name: web, chart: charts/web, values: [web.yaml], namespace: web, timeout: 10m}
    - {name: db, repository: "https://charts.example.com/db", version: 1.2.3}
  pools:
    - {name: gpu, labels: {a: b}, taints: ["a=b:NoSchedule"], kubelet: {maxPods: 30}, containerd: {config: "oom_score = 1"}}
  hooks:
    - {name: disks, when: before-install, role: node, pool: gpu, script: disks.sh, timeout: 1m, files: [{source: a, target: /etc/a, mode: "0644"}]}
  proxy: {http: "http://proxy.example.com:3128", https: "http://proxy.example.com:3128", noProxy: [.example.com, 10.0.0.0/8]}
  preflight: {ignore: [swap, NumCPU], openFirewall: true}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
apiServer:
  extraArgs: [{name: profiling, value: false}]
  extraEnvs: [{name: GOGC, value: 50}]
  extraVolumes: [{name: oidc, hostPath: /etc/oidc, mountPath: /etc/oidc, readOnly: yes}]
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
timeouts: {kubeletHealthCheck: 5m}
---
apiVersion: kubeadm.k8s.io/v1beta3
kind: JoinConfiguration
nodeRegistration:
  kubeletExtraArgs: {v: 2}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
maxPods: "200"
evictionHard: {memory.available: 5%}
logging: {flushFrequency: 5s, options: {text: {infoBufferSize: 1Ki}}}
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
conntrack: {maxPerCore: 0}

apiVersion: apps.sealos.io/v1beta1
kind: Cluster
metadata:
  creationTimestamp: null
  name: site
spec:
  hosts:
  - ips:
    - 198.51.100.1:22
    - 198.51.100.2:22
    - 198.51.100.3:22
    roles: [master, arm64]
  - ips: ["198.51.100.8:22", "198.51.100.9:2022"]
    roles: [node, arm64]
  image:
  - labring/kubernetes:v1.35.4
  - labring/helm:v3.12.0
  - labring/cilium:v1.18.0
  ssh:
    pk: $HOME/.ssh/id_rsa
    port: 22
status: {}
---
apiVersion: kubeadm.k8s.io/v1beta3
kind: ClusterConfiguration
APIServer:
  CertSANs: [127.0.0.1, apiserver.cluster.local]
  ExtraArgs:
    audit-policy-file: /etc/kubernetes/audit-policy.yml
    profiling: "false"
  ExtraVolumes:
  - {Name: localtime, HostPath: /etc/localtime, MountPath: /etc/localtime, ReadOnly: true}
  - {Name: localtime, HostPath: /etc/localtime, MountPath: /etc/localtime, ReadOnly: true}
  TimeoutForControlPlane: null
CIImageRepository: ""
ControlPlaneEndpoint: apiserver.cluster.local:6443
Etcd: {External: null, Local: {DataDir: "", ImageTag: ""}}
ImageRepository: mirror.example.com/k8s
KubernetesVersion: v1.35.4
Networking: {DNSDomain: "", PodSubnet: 10.128.0.0/14}
---
apiVersion: kubeadm.k8s.io/v1beta3
kind: InitConfiguration
LocalAPIEndpoint: {AdvertiseAddress: 198.51.100.1, BindPort: 6443}
NodeRegistration: {CRISocket: /run/containerd/containerd.sock, Name: "", Taints: null}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
featureGates: {GracefulNodeShutdown: false}
maxPods: 0
staticPodPath: /etc/kubernetes/manifests
syncFrequency: 0s

apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint:
  advertiseAddress: {{quote .Node.IP.String}}
nodeRegistration: {{.Registration}}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: {{quote .Release.Kubernetes}}
# In the usual folder, kubeadm would find a CA without its key, and demand a master's certificates.
certificatesDir: /etc/installer/no-certificates
networking:
  podSubnet: {{quote .Spec.Network.PodSubnet.String}}
  serviceSubnet: {{quote .Spec.Network.ServiceSubnet.String}}
  dnsDomain: {{quote .Spec.Network.DNSDomain}}
---

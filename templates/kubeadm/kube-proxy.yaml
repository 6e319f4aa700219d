apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
mode: {{quote (print .Spec.Network.ProxyMode)}}
# In ipvs mode kube-proxy deletes every entry that it did not make.
ipvs:
  excludeCIDRs: [{{quote .VIPPrefix}}]

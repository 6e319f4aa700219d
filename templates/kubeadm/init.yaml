apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
# kubeadm insists on a token. Nothing uses it, and the installer revokes it at once.
bootstrapTokens:
  - {ttl: 1m, description: {{quote .TokenDescription}}}
localAPIEndpoint:
  advertiseAddress: {{quote .Node.IP.String}}
  bindPort: 6443
{{- if and .Local .Node.Traits.Confines}}
patches: {directory: {{.PatchesDir}}}
{{- end}}

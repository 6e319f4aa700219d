apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
{{- with .Resolver}}
resolvConf: {{quote .}}
{{- end}}

apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
{{- with .Resolver}}
resolvConf: {{quote .}}
{{- end}}
{{- if .Reserved.MilliCPUs}}
kubeReserved: {cpu: {{.Reserved.MilliCPUs}}m, memory: {{.Reserved.MemoryMiB}}Mi, pid: "2000"}
{{- end}}
{{- if .Pool.PullsInParallel}}
serializeImagePulls: false
{{- end}}

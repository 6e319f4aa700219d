apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: systemd
# All nodes share this document, so it must not take the resolver of the master that uploads it.
resolvConf: /etc/resolv.conf
{{- if .Hardening.On}}
podPidsLimit: 16384
{{- end}}
{{- if .Hardening.RotatesServing}}
serverTLSBootstrap: true
{{- end}}
{{- if .Hardening.CIS}}
seccompDefault: true
tlsCipherSuites: [{{list .StrongCiphers}}]
{{- end}}

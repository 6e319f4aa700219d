apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
clusterName: {{quote .Name}}
kubernetesVersion: {{quote .Release.Kubernetes}}
controlPlaneEndpoint: {{quote .Endpoint}}
# Without these three, kubeadm would renew the certificates as one-year RSA.
encryptionAlgorithm: {{quote (print .Spec.Certificates.KeyType)}}
certificateValidityPeriod: {{duration .Spec.Certificates.Lifetime}}
caCertificateValidityPeriod: {{duration .Spec.Certificates.CALifetime}}
networking:
  podSubnet: {{quote .Spec.Network.PodSubnet.String}}
  serviceSubnet: {{quote .Spec.Network.ServiceSubnet.String}}
  dnsDomain: {{quote .Spec.Network.DNSDomain}}
{{- if eq .Spec.Network.ProxyMode "none"}}
proxy: {disabled: true}
{{- end}}
apiServer:
  certSANs: [{{list .SANs}}]
  extraArgs:
    - {name: encryption-provider-config, value: /etc/kubernetes/pki/encryption.yaml}
{{- if not .Documents.ReplacesAuditPolicy}}
    - {name: audit-policy-file, value: /etc/kubernetes/audit-policy.yaml}
{{- end}}
    - {name: audit-log-path, value: /var/log/kubernetes/audit.log}
    - {name: audit-log-maxage, value: "30"}
    - {name: audit-log-maxbackup, value: "10"}
    - {name: audit-log-maxsize, value: "100"}
    # An API server that is told to stop first turns unready, so the VIPs leave it, and then ends its watches at once.
    - {name: shutdown-delay-duration, value: 3s}
    - {name: shutdown-watch-termination-grace-period, value: 2s}
{{- if .Hardening.On}}
    - {name: profiling, value: "false"}
{{- end}}
{{- if .Hardening.VerifiesKubelets}}
    - {name: kubelet-certificate-authority, value: /etc/kubernetes/pki/ca.crt}
{{- end}}
{{- range .Documents.For "kube-apiserver"}}
    - {name: {{.Flag}}, value: {{quote .Path}}}
{{- end}}
{{- if .Hardening.CIS}}
    - {name: enable-admission-plugins, value: "NodeRestriction,DenyServiceExternalIPs,EventRateLimit"}
    - {name: service-account-extend-token-expiration, value: "false"}
    - {name: tls-cipher-suites, value: {{quote (join .StrongCiphers ",")}}}
{{- end}}
  extraVolumes:
{{- if .Documents.For "kube-apiserver"}}
    - {name: installer-api, hostPath: /etc/installer/api, mountPath: /etc/installer/api, readOnly: true, pathType: Directory}
{{- end}}
    - name: audit-policy
      hostPath: /etc/kubernetes/audit-policy.yaml
      mountPath: /etc/kubernetes/audit-policy.yaml
      readOnly: true
      pathType: File
    - name: audit-log
      hostPath: /var/log/kubernetes
      mountPath: /var/log/kubernetes
      pathType: DirectoryOrCreate
controllerManager:
  # At the default of 20 requests a second, a new leader takes 8 s to start its controllers.
  extraArgs:
    - {name: kube-api-qps, value: "100"}
    - {name: kube-api-burst, value: "200"}
{{- if .Hardening.Signing}}
    - {name: cluster-signing-duration, value: {{duration .Hardening.Signing}}}
{{- end}}
{{- if .Hardening.CIS}}
    - {name: terminated-pod-gc-threshold, value: "1000"}
{{- end}}
{{- if .Hardening.On}}
    - {name: profiling, value: "false"}
{{- end}}
{{- if or .Hardening.On (.Documents.For "kube-scheduler")}}
scheduler:
  extraArgs:
{{- end}}
{{- if .Hardening.On}}
    - {name: profiling, value: "false"}
{{- end}}
{{- range .Documents.For "kube-scheduler"}}
    - {name: {{.Flag}}, value: {{quote .Path}}}
  extraVolumes:
    - {name: installer-api, hostPath: /etc/installer/api, mountPath: /etc/installer/api, readOnly: true, pathType: Directory}
{{- end}}
{{- with .Local}}
dns:
  imageTag: {{quote $.Release.CoreDNSTag}}
{{- end}}
etcd:
{{- if .ExternalEtcd}}
  external:
    endpoints: [{{list .Spec.Etcd.External.Endpoints}}]
    caFile: /etc/kubernetes/pki/external-etcd/ca.crt
    certFile: /etc/kubernetes/pki/external-etcd/client.crt
    keyFile: /etc/kubernetes/pki/external-etcd/client.key
{{- else}}
  local:
    dataDir: {{quote .Spec.DataDirs.Etcd}}
{{- with .Local}}
    imageTag: {{quote .EtcdTag}}
    extraArgs:
      - {name: initial-cluster, value: {{quote .Members}}}
      - {name: initial-cluster-state, value: {{if .NewCluster}}new{{else}}existing{{end}}}
      - {name: initial-cluster-token, value: {{quote .Token}}}
{{- end}}
{{- end}}

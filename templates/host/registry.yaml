version: 0.1
log:
  level: warn
  # Every worker probes it each second.
  accesslog: {disabled: true}
storage:
  filesystem: {rootdirectory: /var/lib/registry}
  # A push would reach one replica only. The installer writes to the storage of all.
  maintenance:
    readonly: {enabled: true}
    uploadpurging: {enabled: false}
http:
  addr: {{quote .RegistryListener}}
  # It signs only the state of uploads, and there are none.
  secret: read-only
  tls: {certificate: /etc/installer/registry/tls.crt, key: /etc/installer/registry/tls.key, minimumtls: tls1.2}
{{- if .Spec.Registry.Local.Username}}
auth:
  htpasswd: {realm: installer, path: /etc/installer/registry/htpasswd}
{{- end}}

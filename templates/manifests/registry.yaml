apiVersion: v1
kind: Pod
metadata:
  name: installer-registry
  namespace: kube-system
  labels: {app.kubernetes.io/name: installer-registry}
  annotations:
    # A new configuration or certificate makes a new pod.
    installer/config: {{quote .RegistrySum}}
spec:
  hostNetwork: true
  priorityClassName: system-node-critical
  priority: 2000001000
  terminationGracePeriodSeconds: 5
  securityContext:
    seccompProfile: {type: RuntimeDefault}
{{- if .Node.Traits.Confines}}
    seLinuxOptions: {type: spc_t}
{{- end}}
  containers:
    - name: registry
      image: {{quote .RegistryImage}}
      imagePullPolicy: Never
      command: [registry, serve, /etc/installer/registry/config.yaml]
{{- if .RegistryTraces}}
      env:
        - {name: OTEL_TRACES_EXPORTER, value: none}
{{- end}}
      resources:
        requests: {cpu: 25m, memory: 32Mi}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: config, mountPath: /etc/installer/registry, readOnly: true}
        - {name: images, mountPath: /var/lib/registry, readOnly: true}
  volumes:
    - name: config
      hostPath: {path: /etc/installer/registry, type: Directory}
    - name: images
      hostPath: {path: {{quote .Registry.Dir}}, type: DirectoryOrCreate}

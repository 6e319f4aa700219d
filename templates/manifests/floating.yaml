apiVersion: v1
kind: Pod
metadata:
  name: installer-floating
  namespace: kube-system
  labels: {app.kubernetes.io/name: installer-floating}
  annotations:
    # A new configuration makes a new pod.
    installer/config: {{quote .VIPConfigSum}}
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
    - name: floating
      image: {{quote .VIPImage}}
      imagePullPolicy: Never
      args: [float, --config, /etc/installer/floating/config.json]
      resources:
        requests: {cpu: 50m, memory: 24Mi}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL], add: [NET_ADMIN, NET_RAW]}
      volumeMounts:
        - {name: config, mountPath: /etc/installer/floating, readOnly: true}
        - {name: pki, mountPath: /etc/kubernetes/pki, readOnly: true}
  volumes:
    - name: config
      hostPath: {path: /etc/installer/floating, type: Directory}
    - name: pki
      hostPath: {path: /etc/kubernetes/pki, type: Directory}

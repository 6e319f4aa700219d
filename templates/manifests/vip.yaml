apiVersion: v1
kind: Pod
metadata:
  name: installer-vip
  namespace: kube-system
  labels: {app.kubernetes.io/name: installer-vip}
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
    - name: vip
      image: {{quote .VIPImage}}
      imagePullPolicy: Never
      args: [run, --config, /etc/installer/vip/config.json]
      resources:
        requests: {cpu: 25m, memory: 24Mi}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL], add: [NET_ADMIN]}
      volumeMounts:
        - {name: config, mountPath: /etc/installer/vip, readOnly: true}
        - {name: state, mountPath: {{quote .VIPDir}}}
  volumes:
    - name: config
      hostPath: {path: /etc/installer/vip, type: Directory}
    - name: state
      hostPath: {path: {{quote .VIPDir}}, type: DirectoryOrCreate}

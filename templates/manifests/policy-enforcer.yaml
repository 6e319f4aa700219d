apiVersion: v1
kind: ServiceAccount
metadata: {name: installer-network-policies, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: installer-network-policies}
rules:
  - {apiGroups: [""], resources: [pods, namespaces], verbs: [list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: installer-network-policies}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: installer-network-policies}
subjects:
  - {kind: ServiceAccount, name: installer-network-policies, namespace: kube-system}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: installer-network-policies, namespace: kube-system}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: installer-network-policies}
  template:
    metadata:
      labels: {app.kubernetes.io/name: installer-network-policies}
      # A rollout sets the same value, and so does not replace pods that have only just been made.
      annotations: {installer/config: {{quote .EnforcerImage}}}
    spec:
      hostNetwork: true
      priorityClassName: system-node-critical
      serviceAccountName: installer-network-policies
      nodeSelector: {kubernetes.io/os: linux}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: {{quote .NoEnforcerLabel}}, operator: DoesNotExist}
      tolerations:
        - operator: Exists
      containers:
        - name: kube-network-policies
          image: {{quote .EnforcerImage}}
          command:
            - /bin/netpol
            - --hostname-override=$(NODE_NAME)
            # Failing open would let through whoever can crash the enforcer, or fill its queue.
            - --fail-open=false
            # The hosts' scripts know the enforcer by this number. Upstream's own manifest takes 98.
            - --nfqueue-id=97
            - --metrics-bind-address=127.0.0.1:10262
            # NRI's socket would let it change every container on the host.
            - --disable-nri
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - {name: KUBERNETES_SERVICE_HOST, value: {{quote .Spec.API.Domain}}}
            - {name: KUBERNETES_SERVICE_PORT, value: "6443"}
          resources:
            requests: {cpu: 50m, memory: 50Mi}
          securityContext:
            runAsUser: 0
            seLinuxOptions: {type: spc_t}
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [NET_ADMIN]}
          volumeMounts:
            - {name: started, mountPath: /started, readOnly: true}
      volumes:
        # The folder tells the installer that the host may have the enforcer's rules. A reboot takes both.
        - name: started
          hostPath: {path: /run/installer-network-policies, type: DirectoryOrCreate}

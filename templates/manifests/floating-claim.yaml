apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: installer-floating, namespace: kube-system}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [installer-floating], verbs: [get, watch, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: installer-floating, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: installer-floating}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "installer:floating"}
---
# A busy API server must not queue a renewal behind people's requests.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: installer-floating}
spec:
  matchingPrecedence: 150
  priorityLevelConfiguration: {name: leader-election}
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects: [{kind: Group, group: {name: "installer:floating"}}]
      resourceRules: [{apiGroups: [coordination.k8s.io], resources: [leases], namespaces: [kube-system], verbs: ["*"]}]
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: installer-floating
  namespace: kube-system
  annotations: {installer/address: {{quote .}}}

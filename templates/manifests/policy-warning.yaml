apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: installer-network-policies}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [networking.k8s.io], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [networkpolicies]}
  validations:
    - expression: "false"
      message: "this cluster does not enforce NetworkPolicy, so this one blocks nothing: its Clusterfile has network.policy: none"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: installer-network-policies}
spec:
  policyName: installer-network-policies
  validationActions: [Warn]

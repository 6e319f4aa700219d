apiVersion: installer/v1
kind: Cluster
metadata: {name: documents}
spec:
  kubernetes: v1.34.3
  masters: [192.0.2.11]
  preflight: {ignore: [named-files]}
---
apiVersion: apiserver.config.k8s.io/v1
kind: AuthenticationConfiguration
jwt:
  - issuer:
      url: https://id.example.com
      audiences: [kubernetes]
    claimMappings:
      username: {claim: sub, prefix: "oidc:"}
      groups: {claim: groups, prefix: "oidc:"}
---
apiVersion: apiserver.config.k8s.io/v1
kind: AuthorizationConfiguration
authorizers:
  - type: Webhook
    name: site
    webhook:
      timeout: 3s
      failurePolicy: Deny
      subjectAccessReviewVersion: v1
      connectionInfo: {type: KubeConfigFile, kubeConfigFile: /etc/kubernetes/pki/authorizer.conf}
  - {type: Node, name: node}
  - {type: RBAC, name: rbac}
---
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - name: PodSecurity
    configuration:
      apiVersion: pod-security.admission.config.k8s.io/v1
      kind: PodSecurityConfiguration
      defaults: {enforce: baseline, warn: restricted}
      exemptions: {namespaces: [storage]}
---
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: Metadata
    resources: [{group: "", resources: [secrets, serviceaccounts/token]}]
  - {level: Metadata, namespaces: [""]}
  - level: None
    verbs: [get, list, watch]
  - level: RequestResponse
    resources: [{group: rbac.authorization.k8s.io}]
  - level: Metadata
---
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: default-scheduler
  - schedulerName: packing
    pluginConfig:
      - name: NodeResourcesFit
        args: {scoringStrategy: {type: MostAllocated}}

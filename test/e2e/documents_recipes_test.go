package e2e

// The recipes of docs/api-server.md, as they are written there.
const (
	loginRecipe = `---
apiVersion: apiserver.config.k8s.io/v1
kind: AuthenticationConfiguration
jwt:
  - issuer:
      url: https://id.example.com
      audiences: [kubernetes]
    claimMappings:
      username: {claim: sub, prefix: "oidc:"}
      groups: {claim: groups, prefix: "oidc:"}
`
	hookRecipe = `spec:
  hooks:
    - name: authorizer
      when: before-install
      role: master
      files: [{source: authorizer.conf, target: /etc/kubernetes/pki/authorizer.conf}]
`
	authorizerRecipe = `---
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
`
	podSecurityRecipe = `---
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - name: PodSecurity
    configuration:
      apiVersion: pod-security.admission.config.k8s.io/v1
      kind: PodSecurityConfiguration
      defaults: {enforce: baseline, warn: restricted}
      exemptions: {namespaces: [storage]}
`
	auditRecipe = `---
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: Metadata
    resources: [{group: "", resources: [secrets, serviceaccounts/token]}]
  - level: None
    verbs: [get, list, watch]
  - level: RequestResponse
    resources: [{group: rbac.authorization.k8s.io}]
  - level: Metadata
`
	schedulerRecipe = `---
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: default-scheduler
  - schedulerName: packing
    pluginConfig:
      - name: NodeResourcesFit
        args: {scoringStrategy: {type: MostAllocated}}
`
)

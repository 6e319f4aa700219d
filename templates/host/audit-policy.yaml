# Who changed what, and who read a secret. Bodies are never logged, so no secret reaches the log.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: Metadata
    resources:
      - group: ""
        resources: [secrets, serviceaccounts/token, pods/exec, pods/attach, pods/portforward]
  - level: None
    verbs: [get, list, watch]
  - level: None
    resources:
      - group: ""
        resources: [events, nodes/status, pods/status]
      - group: events.k8s.io
      - group: coordination.k8s.io
  - level: Metadata

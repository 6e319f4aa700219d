# Objects with much that the API server rewrites, fills in or leaves out.
apiVersion: v1
kind: ConfigMap
metadata: {name: x, creationTimestamp: null, annotations: null, labels: {a: b}}
data: {key: value, empty: ""}
binaryData: {}
---
apiVersion: v1
kind: Secret
metadata: {name: s}
data: {plain: YQ==, both: YQ==, empty: ""}
stringData: {password: hunter2, both: b, blank: ""}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {clusterIP: "", selector: {app: web}, ports: [{name: dns, port: 53, protocol: UDP}, {name: tcp, port: 53}, {name: http, port: 80, nodePort: null}]}
status: {loadBalancer: {}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  strategy: {type: Recreate}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}, annotations: {}, creationTimestamp: null}
    spec:
      hostNetwork: false
      nodeSelector: {}
      tolerations: []
      volumes: [{name: tmp, emptyDir: {}}]
      containers:
        - name: web
          image: web:1
          imagePullPolicy: ""
          args: [a, b]
          ports: [{containerPort: 80}]
          env: [{name: A, value: a}, {name: E, value: ""}, {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
          resources: {requests: {cpu: 0.5, memory: 1024Mi}, limits: {cpu: 1}}
          securityContext: {allowPrivilegeEscalation: false}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: all}
spec: {podSelector: {}, ingress: [{ports: [{port: 80}]}], egress: []}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: NAME, namespace: ignored}
aggregationRule: {clusterRoleSelectors: [{matchLabels: {a: b}}]}
rules: []
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: NAME}
webhooks:
  - name: w.example.com
    sideEffects: None
    timeoutSeconds: 5
    admissionReviewVersions: [v1]
    clientConfig: {url: "https://127.0.0.1:1", caBundle: Cg==}
    rules: [{apiGroups: [none.example.com], apiVersions: [v1], operations: [CREATE], resources: [none]}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: once}
spec: {ttlSecondsAfterFinished: 1, template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}
---
apiVersion: NAME.example.com/v1
kind: Gadget
metadata: {name: g}
spec: {size: 1.0, inner: {only: a}, list: [{name: a}]}

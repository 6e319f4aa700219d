# The object comes before its kind and its namespace on purpose.
apiVersion: lab.test/v1
kind: Widget
metadata: {name: first}
spec: {api: "${INSTALLER_API_HOST}:${INSTALLER_API_PORT}"}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.lab.test}
spec:
  group: lab.test
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: v1
kind: Namespace
metadata: {name: widgets}

# Requests with no login reach only the probes, and the list of masters that the VIP pods get and watch. RBAC still applies.
apiVersion: apiserver.config.k8s.io/v1
kind: AuthenticationConfiguration
anonymous:
  enabled: true
  conditions:
    - path: /healthz
    - path: /livez
    - path: /livez/ping
    - path: /readyz
    - path: /api/v1/namespaces/kube-public/configmaps
    - path: /api/v1/namespaces/kube-public/configmaps/installer-masters

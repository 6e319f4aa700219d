kubeProxyReplacement: true
k8sServiceHost: ${INSTALLER_API_HOST}
k8sServicePort: "${INSTALLER_API_PORT}"
ipam: {mode: kubernetes}

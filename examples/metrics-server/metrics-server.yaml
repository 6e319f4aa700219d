image: {tag: v0.8.1}
# kubelets' certificates are from the cluster's CA, so --kubelet-insecure-tls is not needed.
# The API server verifies metrics-server too, by a certificate that the chart makes once and nothing renews.
apiService: {insecureSkipTLSVerify: false}
tls:
  type: helm
  clusterDomain: ${INSTALLER_DNS_DOMAIN}
  helm: {certDurationDays: 3650}

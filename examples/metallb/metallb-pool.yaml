apiVersion: metallb.io/v1beta1
kind: IPAddressPool
metadata: {name: default}
spec:
  # Free addresses on the workers' network.
  addresses: [192.0.2.200-192.0.2.220]
---
apiVersion: metallb.io/v1beta1
kind: L2Advertisement
metadata: {name: default}
spec:
  ipAddressPools: [default]

# A pod network that is not the installer's. The lab lacks flannel's CNI plugin, so a second container writes the node's file.
apiVersion: v1
kind: ServiceAccount
metadata: {name: own-network, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: own-network}
rules:
  - {apiGroups: [""], resources: [nodes, nodes/status], verbs: [get, list, watch, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: own-network}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: own-network}
subjects:
  - {kind: ServiceAccount, name: own-network, namespace: kube-system}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: own-network, namespace: kube-system}
data:
  net-conf.json: '{"Network": "100.64.0.0/16", "Backend": {"Type": "vxlan"}}'
  connect: |
    until [ -s /run/flannel/subnet.env ]; do sleep 1; done
    . /run/flannel/subnet.env
    cat >/etc/cni/net.d/.new <<END
    {"cniVersion": "1.0.0", "name": "own", "plugins": [
      {"type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true, "mtu": $FLANNEL_MTU,
       "ipam": {"type": "host-local", "subnet": "${FLANNEL_SUBNET%.*}.0/24"}}]}
    END
    mv /etc/cni/net.d/.new /etc/cni/net.d/10-own.conflist
    exec sleep 100000
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: own-network, namespace: kube-system}
spec:
  selector:
    matchLabels: {app: own-network}
  template:
    metadata:
      labels: {app: own-network}
    spec:
      hostNetwork: true
      serviceAccountName: own-network
      terminationGracePeriodSeconds: 1
      tolerations:
        - operator: Exists
      containers:
        - name: flannel
          image: FLANNEL_IMAGE
          command: [/opt/bin/flanneld, --ip-masq, --kube-subnet-mgr, "--iface=$(NODE_IP)"]
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: NODE_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
          securityContext:
            capabilities: {add: [NET_ADMIN, NET_RAW]}
          volumeMounts:
            - {name: run, mountPath: /run/flannel}
            - {name: config, mountPath: /etc/kube-flannel}
        - name: connect
          image: lab.test/busybox:1
          command: [sh, /etc/kube-flannel/connect]
          volumeMounts:
            - {name: run, mountPath: /run/flannel}
            - {name: config, mountPath: /etc/kube-flannel}
            - {name: cni, mountPath: /etc/cni/net.d}
      volumes:
        - {name: run, hostPath: {path: /run/flannel, type: DirectoryOrCreate}}
        - {name: cni, hostPath: {path: /etc/cni/net.d, type: DirectoryOrCreate}}
        - {name: config, configMap: {name: own-network}}

apiVersion: installer/v1
kind: Cluster
metadata: {name: pools}
spec:
  kubernetes: v1.37.2
  masters: [{address: 192.0.2.11, pool: plain}]
  nodes:
    - {address: 192.0.2.31-192.0.2.33, pool: gpu}
  pools:
    - name: plain
    - name: gpu
      labels: {accelerator: a100}
      taints: ["gpu=true:NoSchedule"]
      kubelet:
        maxPods: 30
        resolvConf: ""
        failSwapOn: no
        systemReserved: {cpu: 1, memory: 2Gi}
        allowedUnsafeSysctls: ["net.core.*"]
      containerd:
        config: |
          oom_score = -500
  hooks:
    - {name: drivers, when: before-install, pool: gpu, script: /site/drivers.sh}

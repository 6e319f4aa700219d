nodeRegistration:
  name: {{quote .Node.Name}}
  criSocket: unix:///run/containerd/containerd.sock
  imagePullPolicy: Never
  ignorePreflightErrors: [{{list .Ignored}}]
  taints: [{{range $i, $t := .Node.Taints}}{{if $i}}, {{end}}{key: {{quote $t.Key}}, value: {{quote $t.Value}}, effect: {{quote $t.Effect}}}{{end}}]
  kubeletExtraArgs:
    - {name: hostname-override, value: {{quote .Node.Name}}}
    - {name: node-ip, value: {{quote .Node.IPs.String}}}

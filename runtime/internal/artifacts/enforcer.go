package artifacts

// EnforcerVersion is that of kube-network-policies.
const EnforcerVersion = "1.1.1"

// Enforcer is the image that enforces NetworkPolicy beside flannel.
func Enforcer() string { return kubeRegistry + "networking/kube-network-policies:v" + EnforcerVersion }

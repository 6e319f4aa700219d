package overlay

import (
	"strings"

	kubelet "k8s.io/kubelet/config/v1beta1"
)

// kubeletConfiguration adds the fields of 1.38 to the types of 1.37, since 1.38's modules need a later Go.
type kubeletConfiguration struct {
	kubelet.KubeletConfiguration
	ClientCertificateKeyAlgorithm string `json:"clientCertificateKeyAlgorithm"`
	ServerCertificateKeyAlgorithm string `json:"serverCertificateKeyAlgorithm"`
}

func (r kubeletReview) keyAlgorithms() {
	for _, field := range []string{"clientCertificateKeyAlgorithm", "serverCertificateKeyAlgorithm"} {
		switch n := r.doc.Get(field); {
		case n.Absent():
		case r.Minor < 38:
			r.Fault(n, "Kubernetes 1.%d does not have this field yet; remove it until you have upgraded to 1.38", r.Minor)
		case strings.HasPrefix(n.Text, "ML-DSA-"):
			r.Fault(n, "the installer cannot check or approve certificates with ML-DSA keys; use ECDSA-P256, or remove it")
		default:
			r.oneOf(n, "ECDSA-P256", "ECDSA-P384", "RSA-2048", "RSA-3072", "RSA-4096")
		}
	}
}

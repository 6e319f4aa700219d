package render

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
)

// Hardening is what spec.hardening comes to, beside the user's kubeadm documents.
type Hardening struct {
	// On covers what breaks no ordinary workload, and CIS the rest.
	On, CIS bool
	// VerifiesKubelets says that they serve certificates of the cluster's CA, and RotatesServing that they ask for new ones in time.
	VerifiesKubelets, RotatesServing bool
	// Reserves says that each host keeps some of its size from pods.
	Reserves bool
	// Signing is how long the controller manager's certificates last, if that is not its own default.
	Signing clusterfile.Duration
}

func readHardening(c *Cluster, kubelet KubeletSettings) (h Hardening, err error) {
	if c.Spec.Hardening == clusterfile.NoHardening {
		return h, nil
	}
	var flags []byte
	for _, kind := range []string{"InitConfiguration", "JoinConfiguration"} {
		merged, err := c.settings.Merge([]byte("kind: " + kind))
		if err != nil {
			return h, err
		}
		flags = append(flags, bytes.ReplaceAll(merged, []byte("_"), []byte("-"))...)
	}
	flagged := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return bytes.Contains(flags, []byte(name)) })
	}
	h = Hardening{
		On: true, CIS: c.Spec.Hardening == clusterfile.CIS,
		VerifiesKubelets: kubelet.TLSCertFile == "" && !flagged("tls-cert-file"),
		// A host's own file would win over the user's amounts.
		Reserves: !kubelet.reserves() && !flagged("kube-reserved", "system-reserved", "reserved-cpus"),
	}
	h.RotatesServing = h.VerifiesKubelets && (kubelet.ServerTLSBootstrap == nil || *kubelet.ServerTLSBootstrap)
	if lifetime := c.Spec.Certificates.Lifetime; time.Duration(lifetime) != 365*24*time.Hour {
		h.Signing = lifetime
	}
	if h.CIS {
		err = checkBesideCIS(c.components[APIServer])
	}
	return h, err
}

// checkBesideCIS refuses the user's flags with which the API server would not start.
func checkBesideCIS(api component) error {
	switch {
	case slices.ContainsFunc(api.ExtraArgs, func(arg variable) bool { return strings.HasPrefix(arg.Name, "oidc") }):
		return errors.New("spec.hardening: cis closes anonymous access with authentication-config, and the API server takes no oidc flag beside that\n" +
			"  put the OIDC settings into an AuthenticationConfiguration document; see docs/api-server.md")
	case api.flag("admission-control-config-file") != "" && api.flag("enable-admission-plugins") == "":
		return errors.New("your admission-control-config-file replaces the one with which spec.hardening: cis sets up PodSecurity and EventRateLimit\n" +
			"  write it as an AdmissionConfiguration document, or set those up in yours and name the plugins in enable-admission-plugins; see docs/api-server.md")
	}
	return nil
}

// StrongCiphers are those of TLS 1.2 with forward secrecy and authenticated encryption. TLS 1.3 has no others.
func (constants) StrongCiphers() (names []string) {
	for _, key := range []string{"ECDSA", "RSA"} {
		for _, cipher := range []string{"AES_128_GCM_SHA256", "AES_256_GCM_SHA384", "CHACHA20_POLY1305"} {
			names = append(names, "TLS_ECDHE_"+key+"_WITH_"+cipher)
		}
	}
	return names
}

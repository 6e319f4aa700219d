package renew

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

const (
	servingSigner = "kubernetes.io/kubelet-serving"
	nodePrefix    = "system:node:"
	nodesGroup    = "system:nodes"
)

// request is the part of a CertificateSigningRequest that is judged. The API server sets its user and groups.
type request struct {
	Metadata struct{ Name, ResourceVersion string }
	Spec     struct {
		Request              []byte
		SignerName, Username string
		Groups, Usages       []string
	}
	Status struct{ Conditions []struct{ Type string } }
}

// judge returns nil only if a member asks, as itself, to serve under its own name and addresses. Those come from the
// cluster's record, and never from the Node, which its kubelet can write.
func (r request) judge(members []member) error {
	name, isNode := strings.CutPrefix(r.Spec.Username, nodePrefix)
	i := slices.IndexFunc(members, func(host member) bool { return host.Name == name })
	otherUse := func(usage string) bool {
		return !slices.Contains([]string{"digital signature", "key encipherment", "server auth"}, usage)
	}
	switch {
	case r.Spec.SignerName != servingSigner || slices.ContainsFunc(r.Spec.Usages, otherUse):
		return errors.New("it is not for a kubelet's serving certificate")
	case !isNode || !slices.Contains(r.Spec.Groups, nodesGroup) || i < 0:
		return fmt.Errorf("%q is no node that installer joined", r.Spec.Username)
	}
	block, _ := pem.Decode(r.Spec.Request)
	if block == nil {
		return errors.New("it holds no request")
	}
	asked, err := x509.ParseCertificateRequest(block.Bytes)
	if err == nil {
		err = asked.CheckSignature()
	}
	if err != nil {
		return err
	}
	return members[i].mayServe(asked)
}

func (host member) mayServe(asked *x509.CertificateRequest) error {
	if asked.Subject.CommonName != nodePrefix+host.Name || !slices.Equal(asked.Subject.Organization, []string{nodesGroup}) {
		return fmt.Errorf("%s asks for the subject %q", host.Name, asked.Subject)
	}
	if len(asked.EmailAddresses)+len(asked.URIs) > 0 || len(asked.DNSNames)+len(asked.IPAddresses) == 0 {
		return fmt.Errorf("%s asks for something else than its name and addresses", host.Name)
	}
	for _, name := range asked.DNSNames {
		if name != host.Name {
			return fmt.Errorf("%s asks for the name %q", host.Name, name)
		}
	}
	for _, ip := range asked.IPAddresses {
		if address, _ := netip.AddrFromSlice(ip); !slices.Contains(host.NodeIP, address.Unmap()) {
			return fmt.Errorf("%s asks for the address %s", host.Name, ip)
		}
	}
	return nil
}

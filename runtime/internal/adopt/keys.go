package adopt

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/atrest"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
)

// The API server's flags whose files are carried over.
const auditFlag, encryptionFlag = "audit-policy-file", "encryption-provider-config"

const etcdCA, etcdCAKey = "pki/etcd/ca.crt", "pki/etcd/ca.key"

// named gives the place on a master of the file that a flag of its API server names, or "".
func (h *Host) named(flag string) string {
	m, err := h.manifest(render.APIManifest)
	if err != nil || m.flags()[flag] == nil {
		return ""
	}
	return m.onHost(m.flags().last(flag))
}

// MasterFiles lists what must be read from a master besides its survey.
func (h *Host) MasterFiles() []string {
	named := lists.Map(append(etcdClientFlags(), auditFlag, encryptionFlag), h.named)
	own := []string{pkiDir + "/apiserver.crt", pkiDir + "/etcd/server.crt", pkiDir + "/etcd/peer.crt", render.ExternalEtcdCA}
	return lists.Filter(lists.Union(render.SharedSecrets(), own, named), func(path string) bool { return path != "" })
}

func (h *Host) sharedKeys() pki.Files {
	files := pki.Files{}
	for _, name := range pki.SharedPaths() {
		files[name] = h.Files[render.Kubernetes+name]
	}
	return files
}

// Authority opens a master's CAs. A cluster with an external etcd needs none for that, and gets one that nothing uses.
func (h *Host) Authority() (*pki.Authority, error) {
	files := h.sharedKeys()
	if !h.runsEtcd() && pki.CheckShared(etcdCA, files[etcdCA], files[etcdCAKey]) != nil {
		spare, err := pki.New(pki.Policy{})
		if err != nil {
			return nil, err
		}
		// Until it is restarted with a copy, the API server may trust etcd by this file.
		files[etcdCA], files[etcdCAKey] = slices.Concat(spare.Shared()[etcdCA], files[etcdCA]), spare.Shared()[etcdCAKey]
	}
	for _, name := range pki.SharedPaths() {
		if len(files[name]) == 0 {
			return nil, refusal.Keys.On(h.Label(), "it lacks %s, and the installer issues every certificate from the cluster's own CAs and keys", render.Kubernetes+name).
				Fix("put that file on every master; a CA whose key is kept elsewhere cannot be adopted")
		}
	}
	authority, err := pki.Load(files, pki.Policy{})
	if err != nil {
		return nil, refusal.Keys.On(h.Label(), "%v", err)
	}
	return authority, nil
}

func describeKeys(d *draft) {
	// An earlier run may have given only some masters the spare CA.
	masters := lists.FirstThose(d.masters(), func(h *Host) bool {
		return pki.CheckShared(etcdCA, h.sharedKeys()[etcdCA], h.sharedKeys()[etcdCAKey]) == nil
	})
	authority, err := masters[0].Authority()
	if err != nil {
		d.refuse(refusal.Keys.Of(err))
		return
	}
	external, keys := d.spec.Etcd.External.Enabled(), authority.Shared()
	for _, h := range masters {
		if _, err := h.Authority(); err != nil {
			d.refuse(refusal.Keys.Of(err))
			continue
		}
		for _, name := range pki.SharedPaths() {
			if !bytes.Equal(h.sharedKeys()[name], keys[name]) && (!external || name != etcdCA && name != etcdCAKey) {
				d.refuse(refusal.Keys.On(h.Label(), "its %s differs from that of %s", render.Kubernetes+name, masters[0].Name()).Fix("give every master the same file"))
			}
		}
	}
	if external {
		d.Keys = append(d.Keys, render.File{Path: render.Kubernetes + etcdCAKey, Mode: 0o600, Data: keys[etcdCAKey]},
			render.File{Path: render.Kubernetes + etcdCA, Mode: 0o644, Data: keys[etcdCA]})
	}
	describeCertificates(d, masters[0])
}

func (h *Host) certificate(name string) *x509.Certificate {
	if block, _ := pem.Decode(h.Files[pkiDir+"/"+name+".crt"]); block != nil {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			return cert
		}
	}
	return new(x509.Certificate)
}

// describeCertificates goes by the API server's, which kubeadm makes like all the others.
func describeCertificates(d *draft, h *Host) {
	const day = 24 * time.Hour
	lifetime := func(c *x509.Certificate) clusterfile.Duration {
		return clusterfile.Duration(min(max(c.NotAfter.Sub(c.NotBefore).Round(day), day), 100*365*day))
	}
	leaf, ca := h.certificate("apiserver"), h.certificate("ca")
	c := clusterfile.Certificates{Lifetime: min(lifetime(leaf), lifetime(ca)), CALifetime: lifetime(ca)}
	switch key := leaf.PublicKey.(type) {
	case *rsa.PublicKey:
		c.KeyType = clusterfile.KeyType(fmt.Sprint("RSA-", key.N.BitLen()))
	case *ecdsa.PublicKey:
		c.KeyType = clusterfile.KeyType(fmt.Sprint("ECDSA-P", key.Params().BitSize))
	default:
		d.refuse(refusal.Keys.On(h.Label(), "%s/apiserver.crt is not a certificate with an RSA or ECDSA key", pkiDir))
	}
	d.spec.Certificates = c
	d.found("certificates: %s for %s, under a CA that expires on %s", c.KeyType, c.Lifetime, ca.NotAfter.Format(time.DateOnly))
}

// furtherNames lists what the masters' certificates of one kind are valid for, beyond what each would get anyway.
func furtherNames(d *draft, name string) (names []string) {
	const service = "kubernetes.default.svc"
	usual := []string{"localhost", "127.0.0.1", "::1"}
	if name == "apiserver" {
		usual = append(usual, "kubernetes", "kubernetes.default", service, service+"."+d.spec.Network.DNSDomain, d.spec.API.Domain, d.spec.API.VIP.String())
		usual = append(usual, lists.Map(d.spec.Network.ServiceSubnet, func(p netip.Prefix) string { return p.Masked().Addr().Next().String() })...)
	}
	for _, h := range d.masters() {
		cert, own := h.certificate(name), append(lists.Map(h.Node.IPs, netip.Addr.String), h.Name())
		all := lists.Map(cert.DNSNames, strings.ToLower)
		for _, ip := range cert.IPAddresses {
			all = append(all, ip.String())
		}
		names = lists.Union(names, lists.Filter(all, func(san string) bool { return !slices.Contains(usual, san) && !slices.Contains(own, san) }))
	}
	return names
}

// carried gives the content of the file that a flag of the API servers names, or nil if they have no such flag.
func carried(d *draft, flag string) []byte {
	first := d.masters()[0]
	for _, h := range d.masters() {
		m, err := h.manifest(render.APIManifest)
		switch content := h.Files[h.named(flag)]; {
		case err == nil && m.flags()[flag] != nil && content == nil:
			d.refuse(refusal.Files.On(h.Label(), "the API server's --%s names %s, which is no file on the host", flag, m.flags().last(flag)).Fix("put it back"))
		case !bytes.Equal(content, first.Files[first.named(flag)]):
			d.refuse(refusal.Settings.On(h.Label(), "the file of the API server's --%s differs from that of %s, and one of them would be lost", flag, first.Name()).
				Fix("give every master the same file and the flag"))
		}
	}
	return first.Files[first.named(flag)]
}

// describeEncryption copies the site's config to where backups and new masters get it. With none, it stands in one that encrypts nothing.
func describeEncryption(d *draft) {
	file := render.Plaintext()
	if own := carried(d, encryptionFlag); own == nil {
		d.Plaintext = true
		d.found("Secrets: not encrypted at rest")
	} else if _, err := atrest.Parse(own); err != nil {
		d.refuse(refusal.Keys.Because("cannot read the API servers' %s: %v", d.masters()[0].named(encryptionFlag), err))
	} else {
		file.Data = own
		d.found("Secrets: encrypted as %s says", d.masters()[0].named(encryptionFlag))
	}
	for _, h := range d.masters() {
		if held := h.Files[file.Path]; held != nil && !bytes.Equal(held, file.Data) && h.Files[record.HostPath] == nil {
			d.refuse(refusal.Files.On(h.Label(), "%s is in the way, and is not what its API server uses", file.Path).Fix("move it away"))
		}
	}
	d.Keys = append(d.Keys, file)
}

func describeAudit(d *draft) {
	if policy := carried(d, auditFlag); policy != nil {
		fields, err := readYAML(policy)
		if err != nil {
			d.refuse(refusal.Settings.Because("cannot read the audit policy: %v", err))
		}
		d.documents = append(d.documents, document("audit.k8s.io/v1", "Policy", fields.nested())...)
		d.found("audit policy: %s", d.masters()[0].named(auditFlag))
	}
}

package pki

import (
	"bytes"
	"crypto/tls"
	"encoding/pem"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

// CheckShared fails unless the two files of SharedPaths that begin with the one at name parse and belong together.
func CheckShared(name string, first, second []byte) error {
	stem := strings.TrimSuffix(name, path.Ext(name))
	if stem == tokenKey {
		return checkTokenKey(Files{stem + ".key": first, stem + ".pub": second})
	}
	_, err := loadSigner(Files{stem + ".crt": first, stem + ".key": second}, stem)
	return err
}

// Unusable lists those of a master's own certificates, keys and kubeconfigs, given by name, that are missing, do not parse,
// do not belong together, or are of another CA. Others may renew them, so any that works is right. Expiry is not judged.
func (a *Authority) Unusable(names []string, files Files) (unusable []string) {
	for _, name := range names {
		stem, by := strings.TrimSuffix(name, path.Ext(name)), a.cluster
		switch {
		case strings.Contains(name, "etcd"):
			by = a.etcd
		case strings.Contains(name, "front-proxy"):
			by = a.frontProxy
		}
		works := by.issued(files[stem+".crt"], files[stem+".key"])
		if path.Ext(name) == ".conf" {
			works = a.logsIn(files[name])
		}
		if !works {
			unusable = append(unusable, name)
		}
	}
	return unusable
}

func (s *signer) issued(certPEM, keyPEM []byte) bool {
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	return err == nil && pair.Leaf.CheckSignatureFrom(s.cert) == nil
}

// logsIn says whether a kubeconfig's current context leads to a server of this CA, with a certificate of it.
func (a *Authority) logsIn(data []byte) bool {
	var config kubeconfig
	if yaml.Unmarshal(data, &config) != nil {
		return false
	}
	current := slices.IndexFunc(config.Contexts, func(x namedContext) bool { return x.Name == config.CurrentContext })
	if current < 0 {
		return false
	}
	context := config.Contexts[current].Context
	trusts := func(c namedCluster) bool {
		return c.Name == context.Cluster && strings.HasPrefix(c.Cluster.Server, "https://") &&
			slices.ContainsFunc(blocks(c.Cluster.CA), func(b *pem.Block) bool { return bytes.Equal(b.Bytes, a.cluster.cert.Raw) })
	}
	shows := func(u namedUser) bool { return u.Name == context.User && a.cluster.issued(u.User.Cert, u.User.Key) }
	return slices.ContainsFunc(config.Clusters, trusts) && slices.ContainsFunc(config.Users, shows)
}

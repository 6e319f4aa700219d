package pki

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/yaml"
)

type kubeconfig struct {
	APIVersion     string         `json:"apiVersion"`
	Kind           string         `json:"kind"`
	Clusters       []namedCluster `json:"clusters"`
	Users          []namedUser    `json:"users"`
	Contexts       []namedContext `json:"contexts"`
	CurrentContext string         `json:"current-context"`
}

type namedCluster struct {
	Name    string `json:"name"`
	Cluster struct {
		Server        string `json:"server"`
		TLSServerName string `json:"tls-server-name,omitempty"`
		CA            []byte `json:"certificate-authority-data"`
	} `json:"cluster"`
}

type namedUser struct {
	Name string `json:"name"`
	User struct {
		CertFile string `json:"client-certificate,omitempty"`
		Cert     []byte `json:"client-certificate-data"`
		Key      []byte `json:"client-key-data"`
	} `json:"user"`
}

type namedContext struct {
	Name    string `json:"name"`
	Context struct {
		Cluster string `json:"cluster"`
		User    string `json:"user"`
	} `json:"context"`
}

// Kubeconfig issues a certificate for id and embeds it. The context is USER@CLUSTER, as kubeadm names it.
// server is https://host:port, or just host:port; tlsServerName may be empty.
func (a *Authority) Kubeconfig(cluster, server, tlsServerName string, id Identity) ([]byte, error) {
	if !strings.Contains(server, "://") {
		server = "https://" + server
	}
	if u, err := url.Parse(server); err != nil || u.Scheme != "https" || u.Hostname() == "" {
		return nil, fmt.Errorf("the server %q is not of the form https://host:port", server)
	}
	c := namedCluster{Name: cmp.Or(cluster, "kubernetes")}
	c.Cluster.Server, c.Cluster.TLSServerName, c.Cluster.CA = server, tlsServerName, a.CACert()

	u := namedUser{Name: id.User}
	var err error
	if u.User.Cert, u.User.Key, err = a.Client(id); err != nil {
		return nil, err
	}
	x := namedContext{Name: u.Name + "@" + c.Name}
	x.Context.Cluster, x.Context.User = c.Name, u.Name
	return yaml.Marshal(kubeconfig{"v1", "Config", []namedCluster{c}, []namedUser{u}, []namedContext{x}, x.Name})
}

// Expiry tells when the first certificate of a PEM file expires, or the one embedded for a kubeconfig's current user.
func Expiry(certOrKubeconfig []byte) (time.Time, error) {
	cert, err := parseCertificate(certOrKubeconfig)
	if errors.Is(err, errNoCertificate) {
		var embedded []byte
		if embedded, err = embeddedCertificate(certOrKubeconfig); err == nil {
			cert, err = parseCertificate(embedded)
		}
	}
	if err != nil {
		return time.Time{}, err
	}
	return cert.NotAfter, nil
}

func embeddedCertificate(data []byte) ([]byte, error) {
	var config kubeconfig
	// The parser's error could quote a key.
	if yaml.Unmarshal(data, &config) != nil || len(config.Users) == 0 {
		return nil, errors.New("neither a certificate in PEM form nor a kubeconfig with a user")
	}
	i := 0
	if len(config.Users) > 1 {
		i = slices.IndexFunc(config.Users, func(u namedUser) bool {
			return slices.ContainsFunc(config.Contexts, func(x namedContext) bool {
				return x.Name == config.CurrentContext && x.Context.User == u.Name
			})
		})
	}
	if i < 0 {
		return nil, errors.New("the kubeconfig's current context names none of its users")
	}
	switch u := config.Users[i]; {
	case len(u.User.Cert) > 0:
		return u.User.Cert, nil
	case u.User.CertFile != "":
		return nil, fmt.Errorf("the kubeconfig embeds no certificate: look at %q instead", u.User.CertFile)
	default:
		return nil, fmt.Errorf("the kubeconfig's user %q has no client certificate", u.Name)
	}
}

package clusterfile

import (
	"cmp"
	"errors"
	"net"
	"strings"

	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

// ExternalEtcd is an etcd that the installer uses and does not manage.
type ExternalEtcd struct {
	Endpoints []string `json:"endpoints,omitempty" check:"etcdEndpoint" doc:"Its members' client URLs, as https://host:port."`
	CAFile    string   `json:"caFile,omitempty" check:"file" doc:"A PEM file on this machine with the CA of its members' certificates."`
	CertFile  string   `json:"certFile,omitempty" check:"file" doc:"A PEM file on this machine with the API servers' client certificate."`
	KeyFile   string   `json:"keyFile,omitempty" check:"file" doc:"A PEM file on this machine with that certificate's key."`
}

// Enabled says whether the cluster's data is kept there, and not on the masters.
func (e ExternalEtcd) Enabled() bool { return len(e.Endpoints) > 0 }

// checkEtcdEndpoint does not quote its value, which may hold a password.
func checkEtcdEndpoint(s string) (string, error) {
	u, err := parseURL(s, "https")
	if err != nil || u.User != nil || strings.Trim(u.Path, "/") != "" {
		return "", errors.New("must be https://host or https://host:port, with no login or path; etcd is reached only with TLS")
	}
	return "https://" + net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(u.Port(), "2379")), nil
}

func (d *decoder) checkExternalEtcd() {
	const section = "spec.etcd.external"
	if d.given(section) == nil || !d.given(section).Is(tree.Map) {
		return
	}
	s := &d.cluster.Spec
	for _, f := range fieldsOf(fieldAt(&d.cluster, section).value) {
		// A field that had a fault is given and zero, and needs no second one.
		if path := section + "." + f.name; d.given(path) == nil || f.value.IsZero() && len(d.Faults) == 0 {
			d.Fault(d.place(path), "is missing; an external etcd needs endpoints, caFile, certFile and keyFile")
		}
	}
	refuse := func(n *tree.Node, instead string) {
		if n != nil {
			d.Fault(n, "cannot be set beside %s, since the masters then run no etcd; %s", section, instead)
		}
	}
	local := d.overlays.LocalEtcd()
	refuse(local, "remove one of them")
	// The stored form of every file spells out the default folder.
	if local == nil && unless(s.DataDirs.Etcd, "/var/lib/etcd") != "" {
		refuse(d.given("spec.dataDirs.etcd"), "remove it")
	}
	if s.Etcd.Backup.Schedule != Never {
		refuse(d.given("spec.etcd.backup"), "take snapshots where that etcd runs")
	}
	s.Etcd.Backup = EtcdBackup{}
	for _, flag := range []string{"etcd-cafile", "etcd-certfile", "etcd-keyfile"} {
		if n := d.overlays.Flag("apiServer", flag); n != nil {
			d.Fault(n, "%s cannot be set: the installer sets it from %s; remove it", flag, section)
		}
	}
}

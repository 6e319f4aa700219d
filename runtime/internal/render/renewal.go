package render

import (
	"net/netip"
	"path"
	"time"

	"github.com/installer/installer/internal/vip"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/templates"
)

// Renewal is the group with which a master renews certificates by itself.
const Renewal GroupName = "renewal"

// RenewalTimer is the unit that starts it.
const RenewalTimer = "installer-renew.timer"

// RenewalUnits lists the group's files outside the installer's own folder.
func RenewalUnits() []string {
	return []string{units + "installer-renew.service", units + RenewalTimer}
}

func (v view) renewal() Group {
	config := vip.Renewal{
		Format: vip.Format, Node: v.Node.Name, API: netip.AddrPortFrom(v.Node.IP(), APIPort), Record: record.ClusterPath,
		CAs:      []string{Kubernetes + "pki/ca", Kubernetes + "pki/front-proxy-ca", Kubernetes + "pki/etcd/ca"},
		Lifetime: time.Duration(v.Spec.Certificates.Lifetime), Restarts: "/run/installer-renew",
	}
	for _, file := range MasterSecrets() {
		if path.Ext(file) == ".key" {
			continue
		}
		c := vip.Certificate{Path: file}
		if readers := v.Programs().Readers(file); len(readers) > 0 {
			c.Pod = string(readers[0])
		}
		config.Certificates = append(config.Certificates, c)
	}
	config.Certificates = append(config.Certificates, vip.Certificate{Path: RegistryCert, Pod: "installer-registry", Stamp: own + "/done/" + snapshot.RegistryExpiryStamp})
	return Group{Name: Renewal, Files: []File{
		{own + "/renewal.json", 0o644, indented(config)},
		{own + "/renew.sh", 0o644, []byte(templates.Text("host/renew.sh"))},
		{RenewalUnits()[0], 0o644, expand("host/installer-renew.service", v)},
		{RenewalUnits()[1], 0o644, expand("host/"+RenewalTimer, v)},
	}}
}

// RenewalPeriod is the timer's, in seconds. It must come round within a master's turn, and well within the 15 minutes for
// which a kubelet waits on one request.
func (v view) RenewalPeriod() int {
	return int(min(max(time.Duration(v.Spec.Certificates.Lifetime)/120, 5*time.Second), 5*time.Minute).Seconds())
}

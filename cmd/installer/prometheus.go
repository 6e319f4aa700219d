package main

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	"github.com/installer/installer/pkg/remote"
	"github.com/installer/installer/runtime"
)

// metrics is gauges in Prometheus's text format, which wants the samples of one name together.
type metrics struct {
	cluster string
	names   []string
	text    map[string][]byte
}

// gauge adds a sample. labels are names and values in turn.
func (m *metrics) gauge(name, help string, value int64, labels ...string) {
	name = "installer_" + name
	if m.text[name] == nil {
		m.names, m.text[name] = append(m.names, name), fmt.Appendf(nil, "# HELP %s %s\n# TYPE %[1]s gauge\n", name, help)
	}
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	pairs := `cluster="` + escape.Replace(m.cluster) + `"`
	for i := 0; i < len(labels); i += 2 {
		pairs += "," + labels[i] + `="` + escape.Replace(remote.Clean(labels[i+1])) + `"`
	}
	m.text[name] = fmt.Appendf(m.text[name], "%s{%s} %d\n", name, pairs, value)
}

func (m *metrics) flag(name, help string, holds bool, labels ...string) {
	m.gauge(name, help, map[bool]int64{true: 1}[holds], labels...)
}

func (m *metrics) moment(name, help string, at time.Time, labels ...string) {
	if !at.IsZero() {
		m.gauge(name+"_timestamp_seconds", help, at.Unix(), labels...)
	}
}

// metricsOf leaves out whatever is unknown, so that no 0 passes for a measurement. With no report, that is nearly all.
func metricsOf(cluster string, r *runtime.Report) []byte {
	m := &metrics{cluster: cluster, text: map[string][]byte{}}
	m.moment("status", "When status ran.", time.Now())
	m.flag("cluster_healthy", "Whether status came to an end and found no problem.", r != nil && r.Healthy)
	m.flag("cluster_reachable", "Whether both etcd and the API answered.", r != nil && r.Reachable)
	if r != nil {
		m.addReport(r)
	}
	var all bytes.Buffer
	for _, name := range m.names {
		all.Write(m.text[name])
	}
	return all.Bytes()
}

func (m *metrics) addReport(r *runtime.Report) {
	if r.Kubernetes != "" {
		m.gauge("cluster_info", "The cluster's ID and version of Kubernetes.", 1, "id", r.ID, "kubernetes", r.Kubernetes)
	}
	m.gauge("cluster_problems", "The number of problems.", int64(len(r.Problems)))
	m.gauge("cluster_warnings", "The number of warnings.", int64(len(r.Warnings)))
	if r.Reachable {
		m.gauge("cluster_drift", "The number of differences from the Clusterfile.", int64(len(r.Drift)))
	}
	for _, h := range r.Hosts {
		m.addHost(h, r.Reachable)
	}
	for _, e := range r.Etcd {
		m.addMember(e)
	}
	for _, e := range r.ExternalEtcd {
		m.flag("etcd_endpoint_healthy", "Whether an endpoint of the external etcd answers every master.", e.Healthy, "url", e.URL)
	}
}

// addHost labels by address alone, apart from one series: a host that cannot be reached may have no known name.
func (m *metrics) addHost(h runtime.HostReport, apiAnswers bool) {
	host := []string{"host", h.Address}
	m.gauge("host_info", "A host's name, role, state and version.", 1, "host", h.Address, "node", h.Name, "role", h.Role, "state", h.State, "version", h.Version)
	m.flag("host_ready", "Whether every health check is known to pass on a host.", h.State == "ready", host...)
	if apiAnswers && h.Version != "" {
		m.flag("host_cordoned", "Whether a host's Node takes no new pods.", h.Cordoned, host...)
	}
	m.moment("host_certificate_expiry", "When the first of a host's certificates expires.", h.CertificatesExpire, host...)
	m.moment("host_last_snapshot", "When a master took its newest snapshot of etcd.", h.LastSnapshot, host...)
	if h.VIP == nil {
		return
	}
	for _, b := range h.VIP.Backends {
		m.flag("vip_master_routed", "Whether a worker sends new connections to a master.", b.Routed, "host", h.Address, "master", b.Address.String())
	}
}

func (m *metrics) addMember(e runtime.EtcdMember) {
	member := []string{"member", e.Name, "address", e.Address.String()}
	m.flag("etcd_member_healthy", "Whether a member of etcd serves, with no alarm.", e.Healthy, member...)
	if e.SizeBytes == 0 {
		return
	}
	m.flag("etcd_member_leader", "Whether a member leads etcd.", e.Leader, member...)
	if e.Healthy || e.Alarm != "" {
		for _, alarm := range []string{"NOSPACE", "CORRUPT"} {
			m.flag("etcd_member_alarm", "Whether a member of etcd reports an alarm.", e.Alarm == alarm, append(member, "alarm", alarm)...)
		}
	}
	m.gauge("etcd_member_size_bytes", "The size of a member's database, which counts against the quota.", e.SizeBytes, member...)
	m.gauge("etcd_member_in_use_bytes", "The part of a member's database that is not free.", e.InUseBytes, member...)
	if e.QuotaBytes > 0 {
		m.gauge("etcd_member_quota_bytes", "The size at which etcd stops taking writes.", e.QuotaBytes, member...)
	}
}

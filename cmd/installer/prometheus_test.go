package main

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/installer/installer/runtime"
)

func TestMetricsSayUnhealthyAndNothingThatIsUnknownWhenNothingIsReached(t *testing.T) {
	sandbox(t)
	write(t, "Clusterfile", minimal)
	for line, want := range map[string]string{
		"status -o prometheus":            `installer_host_ready{cluster="prod",host="127.0.0.1:1"} 0`,
		"status -o prometheus -f nowhere": `installer_cluster_reachable{cluster=""} 0`,
		"status --nope -o prometheus":     `installer_status_timestamp_seconds`,
	} {
		var stdout, stderr strings.Builder
		code, out := run(strings.Fields(line), nil, &stdout, &stderr), stdout.String()
		if code == 0 || !strings.Contains(out, want) || strings.Contains(out, "drift") || strings.Contains(out, "cordoned") || strings.Contains(out, "etcd_") {
			t.Errorf("%s: exit %d:\n%s", line, code, out)
		}
		if _, rest, _ := strings.Cut(out, "\ninstaller_cluster_healthy{"); !strings.HasSuffix(strings.Split(rest, "\n")[0], "} 0") {
			t.Errorf("%s does not say unhealthy:\n%s", line, out)
		}
	}
}

func TestMetricsOfOneNameStandTogetherAndLabelsStayText(t *testing.T) {
	ip := netip.MustParseAddr("192.0.2.11")
	out := string(metricsOf("prod", &runtime.Report{
		Reachable: true,
		Hosts:     []runtime.HostReport{{Address: "a", Version: "v1\"\\\n", Cordoned: true}, {Address: "b", Version: "v1", State: "ready"}},
		Etcd:      []runtime.EtcdMember{{Name: "m1", Address: ip, Alarm: "NOSPACE", SizeBytes: 5, QuotaBytes: 4}, {Name: "m2", Address: ip}},
	}))
	for _, want := range []string{
		`version="v1\"\\\n"} 1`,
		"gauge\ninstaller_host_cordoned{cluster=\"prod\",host=\"a\"} 1\ninstaller_host_cordoned{cluster=\"prod\",host=\"b\"} 0\n",
		`member="m1",address="192.0.2.11",alarm="NOSPACE"} 1`,
		`installer_etcd_member_quota_bytes{cluster="prod",member="m1",address="192.0.2.11"} 4`,
	} {
		if !strings.Contains(out, want) || strings.Count(out, `"m2"`) != 1 {
			t.Errorf("want %q, and only m2's health, in:\n%s", want, out)
		}
	}
}

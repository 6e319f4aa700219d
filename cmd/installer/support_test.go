package main

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/mattn/go-runewidth"

	"github.com/installer/installer/runtime"
)

func TestBadFlagsAndAlmightyUsersStopBeforeAnyHost(t *testing.T) {
	sandbox(t)
	write(t, "Clusterfile", minimal)
	for line, want := range map[string]string{
		"kubeconfig --group a":                                 "go with --user",
		"kubeconfig --ttl 1s":                                  "at least 1m",
		"kubeconfig --name a/b":                                "cannot name an admin",
		"kubeconfig --name a --user b":                         "only one",
		"kubeconfig --list --merge":                            "stand alone",
		"kubeconfig --list --revoke a":                         "stand alone",
		"kubeconfig --revoke=":                                 "takes a name",
		"kubeconfig -o text":                                   "goes with --list",
		"rotate ca --stop-after=":                              "trust or switch",
		"rotate service-account-key --now --stop-after switch": "only one",
		"kubeconfig --user=":                                   "is empty",
		"kubeconfig --user a --ttl 0s":                         "at least 1m",
		"kubeconfig --user a --ttl soon":                       "not a duration",
		"certs check --warn-days -1":                           "from 0",
		"certs check --warn-days 999999999999":                 "from 0",
		"certs chek":                                           "chek",
		"support --out -":                                      "needs a file",
		"support --out nowhere/a":                              "no such file",
	} {
		expect(t, line, "", exitUsage, want)
	}
	for line, want := range map[string]string{
		"kubeconfig --user a --group b,system:masters":       "cannot be revoked",
		"kubeconfig --user a --group kubeadm:cluster-admins": "the cluster's own",
		"kubeconfig --user installer:admin:a-123456":         "the cluster's own",
		"kubeconfig --user a --group installer:admins":       "the cluster's own",
		"kubeconfig --user system:kube-controller-manager":   "the cluster's own",
		"kubeconfig --user kube-apiserver-kubelet-client":    "the cluster's own",
		"support --out Clusterfile":                          "exists",
	} {
		expect(t, line, "", exitRefused, want)
	}
	if got := read(t, "Clusterfile"); got != minimal {
		t.Errorf("the file became:\n%s", got)
	}
}

func TestWithNoHostAnsweringReportsFailAndSayWhyOnce(t *testing.T) {
	sandbox(t)
	write(t, "Clusterfile", minimal)
	for _, line := range []string{"status", "certs check", "support --out a.tar.gz"} {
		var stdout, stderr strings.Builder
		if code := run(strings.Fields(line), nil, &stdout, &stderr); code != exitFailed || strings.Count(stdout.String(), "127.0.0.1:1: cannot reach") != 1 {
			t.Errorf("%s: exit %d:\n%s%s", line, code, &stdout, &stderr)
		}
	}
	if info, err := os.Stat("a.tar.gz"); err != nil || info.Mode().Perm() != 0o600 || info.Size() == 0 {
		t.Errorf("got %v, %v", info, err)
	}
}

func TestTheTableOfCertificatesFitsEightyColumns(t *testing.T) {
	now, long := time.Now(), strings.Repeat("長い", 40)
	var out strings.Builder
	printCertificates(&out, &runtime.CertificateReport{Hosts: []runtime.HostCertificates{{Name: long, Address: "2001:db8::1", Certificates: []runtime.Certificate{
		{Path: "/" + long + ".crt", Kind: "ca", State: "expiring", Expires: now.AddDate(99, 0, 0)},
		{Path: "/a.crt", State: "expired", Expires: now.Add(-time.Hour), Renewable: true},
	}}}}, maxWarnDays, now)
	for line := range strings.SplitSeq(out.String(), "\n") {
		if runewidth.StringWidth(line) > 80 {
			t.Errorf("too wide: %s", line)
		}
	}
	if !strings.Contains(out.String(), "- 1 certificate to renew with: installer certs renew\n- 1 certificate of a CA") {
		t.Errorf("got:\n%s", &out)
	}
}

package clusterfile_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/installer/installer/pkg/clusterfile"
)

const externalEtcd = "etcd: {external: {endpoints: ['https://a'], caFile: ca, certFile: crt, keyFile: key}}"

func TestAnExternalEtcdReadsAndIsStoredInFull(t *testing.T) {
	file, err := parseSections(strings.Replace(externalEtcd, "'https://a'", "'https://A/', 'https://a:2379', 'https://[2001:db8::1]:12379'", 1))
	if err != nil {
		t.Fatal(err)
	}
	text, err := file.Marshal()
	if err == nil {
		file, err = clusterfile.Parse(strings.NewReader(string(text)), "stored", "/")
	}
	if err != nil {
		t.Fatal(err)
	}
	const want = "{[https://a:2379 https://[2001:db8::1]:12379] /site/ca /site/crt /site/key}"
	if got := file.Spec.Etcd.External; !got.Enabled() || fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestEachFaultOfAnExternalEtcdIsNamedOnce(t *testing.T) {
	const kubeadm = externalEtcd + "\n---\napiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n"
	edited := func(old, replacement string) string { return strings.Replace(externalEtcd, old, replacement, 1) }
	for text, want := range map[string]string{
		edited("https://a", "http://a"):                           "only with TLS",
		edited("https://a", "a:2379"):                             "must be https://host",
		edited("https://a", "https://u:hunter2@a"):                "no login",
		edited("https://a", "https://a/v3"):                       "no login or path",
		edited("'https://a'", ""):                                 "external.endpoints: is missing",
		edited(", keyFile: key", ""):                              "external.keyFile: is missing",
		externalEtcd + "\n  dataDirs: {etcd: /data/etcd}":         "dataDirs.etcd: cannot be set beside",
		kubeadm + "etcd: {local: {extraArgs: {a: b}}}":            "etcd.local: cannot be set beside",
		kubeadm + "etcd: {local: {dataDir: /var/lib/etcd}}":       "etcd.local.dataDir: cannot be set beside",
		kubeadm + "etcd: {external: {endpoints: ['https://a']}}":  "set spec.etcd.external",
		kubeadm + "apiServer: {extraArgs: {etcd-cafile: /other}}": "etcd-cafile cannot be set",
	} {
		_, err := parseSections(text)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestAnEvenNumberOfMastersIsNoFaultWithAnExternalEtcd(t *testing.T) {
	file, err := clusterfile.Load("testdata/external.yaml")
	if err != nil || len(file.Warnings) > 0 {
		t.Errorf("got %+v, %v", file, err)
	}
}

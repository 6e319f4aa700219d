package renew

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestSettingsOfFormat1OpenAndNewerOnesAreRefused(t *testing.T) {
	const sample = "testdata/renewal-1.json"
	const want = "{1 m1 [2001:db8::11]:6443 /etc/installer/cluster.json [/etc/kubernetes/pki/ca] 8760h0m0s " +
		"[{/etc/installer/registry/tls.crt installer-registry /etc/installer/done/registry-expiry}] /run/installer-renew}"
	if got := fmt.Sprint(must(Load(sample)).Renewal); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	newer := newHost(t, year).put("newer.json", strings.Replace(string(must(os.ReadFile(sample))), `"format": 1`, `"format": 2`, 1))
	if _, err := Load(newer); err == nil || !strings.Contains(err.Error(), "has format 2") {
		t.Errorf("got %v", err)
	}
}

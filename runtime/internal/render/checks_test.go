package render

import (
	"strings"
	"testing"
)

func TestIgnoredChecksReachKubeadm(t *testing.T) {
	for ignore, want := range map[string]string{
		"":                              "",
		"cpu memory clock":              "NumCPU Mem",
		"cgroups kernel Port-80 NumCPU": "SystemVerification Port-80 NumCPU",
	} {
		if got := strings.Join(KubeadmIgnores(strings.Fields(ignore)), " "); got != want {
			t.Errorf("%q gives %q, want %q", ignore, got, want)
		}
	}
}

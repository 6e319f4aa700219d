package main

import "testing"

func TestBundleCommandsRefuseWhatIsNoBundleAndLeaveItAlone(t *testing.T) {
	sandbox(t)
	write(t, "Clusterfile", minimal)
	for _, line := range []string{"bundle inspect Clusterfile", "bundle push Clusterfile", "apply --bundle Clusterfile", "bundle build --out Clusterfile"} {
		expect(t, line, "", exitRefused, "not a bundle")
	}
	expect(t, "bundle build --out a --arch mips", "", exitUsage, "amd64 and arm64")
	expect(t, "bundle push a --plain-http", "", exitUsage, "go with --to")
	expect(t, "bundle push a --to https://user:hunter2@127.0.0.1:1", "", exitRefused, "no scheme or login")
	expect(t, "images", "", 0, "registry.k8s.io/kube-apiserver:")
	if read(t, "Clusterfile") != minimal {
		t.Error("the Clusterfile was replaced")
	}
}

package snapshot

import (
	"net/netip"
	"reflect"
	"strings"
	"testing"
)

const sampleBoot = "boot 5d69\nstate stopping\nunit containerd active\nunit kubelet \nclient ::ffff:192.0.2.21\nneeded yes /run/reboot-required exists\nend\n"

func TestABootIsReadWhole(t *testing.T) {
	want := Boot{ID: "5d69", Stopping: true, Inactive: []string{"kubelet"}, Client: netip.MustParseAddr("192.0.2.21"), Need: RebootNeeded, Why: "/run/reboot-required exists"}
	if got, err := ParseBoot([]byte(sampleBoot)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	for end := range len(sampleBoot) {
		if _, err := ParseBoot([]byte(sampleBoot[:end])); err == nil {
			t.Errorf("%q passes for an answer", sampleBoot[:end])
		}
	}
}

func FuzzABootHasAnIDAndNoEscapeCodes(f *testing.F) {
	f.Add(sampleBoot)
	f.Fuzz(func(t *testing.T, out string) {
		if boot, err := ParseBoot([]byte(out)); err == nil && (boot.ID == "" || strings.Contains(boot.ID+boot.Why, "\x1b")) {
			t.Errorf("got %+v", boot)
		}
	})
}

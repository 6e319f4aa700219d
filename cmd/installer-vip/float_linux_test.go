package main

import (
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/installer/installer/internal/vip"
)

func TestTheFloatingConfigOfFormat1Opens(t *testing.T) {
	want := vip.Floating{Format: 1, Address: netip.MustParseAddr("192.0.2.10"), Node: "m1", API: netip.MustParseAddrPort("192.0.2.11:6443"), CA: "/etc/kubernetes/pki/ca"}
	if got, err := loadFloating("testdata/floating-1.json"); err != nil || got != want {
		t.Errorf("got %+v and %v", got, err)
	}
}

func TestABadFloatingConfigIsRefusedByItsCause(t *testing.T) {
	for text, want := range map[string]string{`{"format": 2, "address": 7}`: "format 2", `{"format": 1}`: "lacks the address", ``: "unexpected end"} {
		path := t.TempDir() + "/config.json"
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := loadFloating(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

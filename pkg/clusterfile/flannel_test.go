package clusterfile_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestFlannelHasTheDefaultsOfItsBackend(t *testing.T) {
	for network, want := range map[string]string{
		"":                                     "{vxlan 8472}",
		"flannel: {port: 4789}":                "{vxlan 4789}",
		"flannel: {backend: wireguard}":        "{wireguard 51820}",
		"flannel: {backend: host-gw}":          "{host-gw 0}",
		"cni: none":                            "{ 0}",
		"cni: none, flannel: {backend: vxlan}": "flannel is not installed",
		"flannel: {backend: host-gw, port: 8472}": "uses no port",
		"flannel: {port: 30001}":                  "NodePort",
		"flannel: {port: 0}":                      "spec.network.flannel.port",
		"flannel: {port: 65536}":                  "spec.network.flannel.port",
		"flannel: {backend: hostgw}":              "host-gw",
	} {
		file, err := parseSections("network: {" + network + "}")
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(file.Spec.Network.FlannelInUse())
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", network, got, want)
		}
	}
}

package clusterfile

import (
	"strings"
	"testing"
)

func TestPoliciesAreEnforcedBesideFlannelUnlessTheFileSaysNone(t *testing.T) {
	for network, want := range map[string]string{
		"":                           "yes",
		"policy: enforce":            "yes",
		"policy: none":               "no",
		"cni: none":                  "no",
		"cni: none, policy: none":    "no",
		"cni: none, policy: enforce": "only beside flannel",
		"policy: enforced":           `did you mean "enforce"?`,
	} {
		c, err := Parse(strings.NewReader(minimal+"  network: {"+network+"}\n"), "f", "/")
		switch {
		case want != "yes" && want != "no":
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%q: got %v, want %q", network, err, want)
			}
		case err != nil:
			t.Errorf("%q: %v", network, err)
		case c.Spec.Network.EnforcesPolicy() != (want == "yes"):
			t.Errorf("%q: want %s", network, want)
		}
	}
}

func TestOnlyAPodNetworkOfTheUsersOwnCanExistAlready(t *testing.T) {
	if !mustParse(t, minimal+"  network: {cni: none, existing: true}\n").Spec.Network.Existing {
		t.Error("the field was not read")
	}
	if _, err := tryParse(minimal + "  network: {existing: true}\n"); err == nil || !strings.Contains(err.Error(), "set network.cni: none") {
		t.Errorf("beside flannel: got %v", err)
	}
}

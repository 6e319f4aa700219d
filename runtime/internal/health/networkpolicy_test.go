package health

import (
	"strings"
	"testing"
)

func TestAnEnforcerWorksOnlyIfTheHostSaysSo(t *testing.T) {
	for out, want := range map[string]string{
		"enforcer works\nanswered 10.96.0.10\n": "",
		"answered 10.96.0.10\n":                 "has not started",
		"setting enforcer works\n":              "has not started",
		"enforcer stopped\n":                    "get no new connections",
		"enforcer ruleless\n":                   "network.policy: none",
		"enforcer unknown\n":                    "install nft",
	} {
		if err := judgeEnforcer(out); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", out, err, want)
		}
	}
}

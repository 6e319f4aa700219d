package chaos

import (
	"strings"
	"testing"
)

func TestTheOperatorRunsOnlyItsOwnCommandAndThoseThatAreNamed(t *testing.T) {
	const (
		lost = "bring its masters back; if most are lost for good: installer restore --from-survivor 198.18.0.13, or installer restore --from FILE"
		dead = "repair it with installer apply, or remove it with: installer delete --force --masters 198.18.2.1"
	)
	for name, c := range map[string]struct {
		// failures has the output of the commands that fail. All others succeed.
		failures   map[string]string
		mayRestore bool
		want       string
	}{
		"all goes well":        {nil, false, "certs renew; status; "},
		"nothing is named":     {map[string]string{"certs renew": "it failed"}, false, "certs renew; status; certs renew; status"},
		"a restore is named":   {map[string]string{"certs renew": lost, status: lost}, false, "certs renew; status; status; status"},
		"and the data is lost": {map[string]string{"certs renew": lost, status: lost}, true, "certs renew; status; restore --from-survivor m3 --yes; certs renew"},
		"the gentler first":    {map[string]string{status: dead, "apply --yes": dead}, false, "certs renew; status; apply --yes; delete --force --masters s1 --yes"},
	} {
		op := operator{goal: "certs renew", mayRestore: c.mayRestore, tried: map[string]int{}}
		commands := []string{op.goal}
		for command := op.goal; command != "" && len(commands) < 4; commands = append(commands, command) {
			o := outcome{command: command, output: c.failures[command]}
			if o.output != "" {
				o.code = failed
			}
			command = op.next(o, false)
		}
		if got := strings.Join(commands, "; "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

package conformance

import (
	"io"
	"os"
	"reflect"
	"strings"
	"testing"
)

func TestVerdictsOutlastAKillAndTheLastOneCounts(t *testing.T) {
	results, tests := Results(t.TempDir()+"/results"), []string{"[a] passes", "[a] fails", "[b] fails first", "[b] never runs"}
	report := func(output string) {
		Runner{Results: results, Installer: "v1", Out: io.Discard}.judge(strings.NewReader(output), tests)
	}
	report(`• [0.065 seconds]
[a]  passes [a, Conformance]
------------------------------
• [FAILED] [19.767 seconds]
[a] [It] fails [a, Conformance]
  STEP: [b] never runs
------------------------------
• [TIMEDOUT] [1.000 seconds]
[b] [BeforeEach] fails first
------------------------------
• [1.000 seconds]
[c] was not asked for
------------------------------
• [INTERRUPTED] [2.000 seconds]
[b] [It] never runs
`)
	written, err := os.ReadFile(string(results))
	if err == nil {
		err = os.WriteFile(string(results), append(written, "\n{\"test\": \"[b] nev"...), 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
	report("• [3.000 seconds]\n[b] fails first\n")

	verdicts, err := results.Read()
	want := Tally{Passed: []string{tests[0], tests[2]}, Retried: tests[2:3], Failed: tests[1:2], Untried: tests[3:], Installers: []string{"v1"}}
	if got := Count(tests, verdicts); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v and %v, want %+v", got, err, want)
	}
}

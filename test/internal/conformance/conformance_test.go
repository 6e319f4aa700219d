package conformance

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"strings"
	"testing"
)

func TestVerdictsOutlastAKillAndTheLastOneCounts(t *testing.T) {
	results, tests := Results(t.TempDir()+"/results"), []string{"[a] passes", "[a] fails", "[b] fails first", "[b] never runs"}
	report := func(messages ...string) {
		j := &judge{Runner: Runner{Results: results, Installer: "v1", Out: io.Discard}, left: append([]string(nil), tests...)}
		for _, message := range messages {
			j.ServeHTTP(nil, httptest.NewRequest(http.MethodPost, "/", strings.NewReader(`{"msg": "`+message+`"}`)))
		}
	}
	report("Test Suite starting", "PASSED [a]  passes", "FAILED [a] fails", "FAILED [b] fails first", "PASSED [c] was not asked for", "SKIPPED [b] never runs")
	written, err := os.ReadFile(string(results))
	if err == nil {
		err = os.WriteFile(string(results), append(written, "\n{\"test\": \"[b] nev"...), 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
	report("PASSED [b] fails first")

	verdicts, err := results.Read()
	want := Tally{Passed: []string{tests[0], tests[2]}, Retried: tests[2:3], Failed: tests[1:2], Untried: tests[3:], Installers: []string{"v1"}}
	if got := Count(tests, verdicts); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v and %v, want %+v", got, err, want)
	}
}

package suite

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func mentions(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

// These scenarios are real tests, so that it is Go's own output that is judged. They boot no lab.
func TestOnlyAScenarioThatRanAndPassedIsRemembered(t *testing.T) {
	w := newTree(t, map[string]string{"Makefile": "build:\nlab:\n", "test/go.mod": "module sample\n", scenarioFile: `package e2e

import (
	"fmt"
	"os"
	"testing"
)

func TestFails(t *testing.T) { t.Run("part", func(*testing.T) {}); t.Fatal("broken") }
func TestPass(t *testing.T)  { fmt.Println("MEASURED   3 faults in all, in 1s") }
func TestPassBy(t *testing.T) { t.Log("\n--- PASS: TestPassBy (0s)"); t.Skip() }
func TestQuits(t *testing.T) { os.Exit(0) }
`})
	built, code, scenarios := Copy{Dir: filepath.Join(t.TempDir(), "code")}, w.code(), w.scenarios()
	var out strings.Builder
	r := Runner{Memory(t.TempDir()), &out, func(ctx context.Context) error { return built.Build(ctx, code) }, built.Test}
	mentions(t, fmt.Sprint(r.Run(t.Context(), scenarios)), "not passed: TestFails TestPassBy TestQuits\n")
	mentions(t, out.String(), "TestFails FAILED", "TestPass passed", "TestPassBy SKIPPED", "1 of 4 scenarios have passed", "with 3 faults")
	log, err := os.ReadFile(r.Memory.Log(scenarios[0]))
	must(t, err)
	mentions(t, string(log), "broken")
}

func TestARunGoesOnFromWhereTheLastWasInterrupted(t *testing.T) {
	scenarios := []Scenario{{"TestA", "1"}, {"TestB", "1"}, {"TestC", "1"}}
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var out strings.Builder
	var calls []string
	r := Runner{Memory: Memory(t.TempDir()), Out: &out, Build: func(context.Context) error { calls = append(calls, "build"); return nil }}
	r.Test = func(ctx context.Context, name string, output io.Writer) error {
		if calls = append(calls, name); name == "TestB" {
			// A kill would leave no time to note it later.
			if _, ok := r.Memory.Passed(scenarios[0]); !ok {
				t.Error("TestA is not yet remembered")
			}
			interrupt()
		}
		fmt.Fprintf(output, "--- PASS: %s (1.00s)\n", name)
		return ctx.Err()
	}
	mentions(t, fmt.Sprint(r.Run(ctx, scenarios)), "not passed: TestB TestC")
	must(t, r.Run(t.Context(), scenarios))
	must(t, r.Run(t.Context(), scenarios))
	if want := []string{"build", "TestA", "TestB", "build", "TestB", "TestC"}; !slices.Equal(calls, want) {
		t.Errorf("got %v, want %v", calls, want)
	}
	mentions(t, out.String(), "TestB interrupted", "skipping 1 that passed for this code: TestA", "2 left: TestB TestC", "3 of 3 scenarios have passed")
}

func TestNothingRunsAfterAFailedBuild(t *testing.T) {
	broken := errors.New("broken")
	r := Runner{Memory: Memory(t.TempDir()), Out: io.Discard, Build: func(context.Context) error { return broken }}
	r.Test = func(context.Context, string, io.Writer) error { t.Error("a scenario ran"); return nil }
	if err := r.Run(t.Context(), []Scenario{{"TestA", "1"}}); !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
}

func TestAPassHoldsForOneScenarioAndKeyUntilItIsForgotten(t *testing.T) {
	m, pass := Memory(t.TempDir()), Pass{At: time.Unix(1e9, 0).UTC(), Took: time.Minute, Faults: 2}
	kept, forgotten, torn := Scenario{"TestA", "1"}, Scenario{"TestA", "2"}, Scenario{"TestB", "2"}
	for _, s := range []Scenario{kept, forgotten, torn} {
		must(t, m.Remember(s, pass))
	}
	must(t, m.Forget(Scenario{"TestNeverRun", "1"}, forgotten))
	must(t, os.Truncate(m.path(torn, ".json"), 40))
	if got, ok := m.Passed(kept); !ok || got != pass {
		t.Errorf("got %v, %t", got, ok)
	}
	for _, s := range []Scenario{forgotten, torn, {"TestA", "3"}, {"TestB", "1"}} {
		if _, ok := m.Passed(s); ok {
			t.Errorf("%v counts as passed", s)
		}
	}
}

func TestScenariosAreSelectedByTheirWholeNames(t *testing.T) {
	all := []Scenario{{"TestRestore", "1"}, {"TestRestoreResumes", "2"}, {"TestVIP", "3"}}
	for wanted, want := range map[string]string{"": names(all), "TestVIP TestRestore TestVIP": "TestVIP TestRestore"} {
		if got, err := Select(all, strings.Fields(wanted)); err != nil || names(got) != want {
			t.Errorf("%q selects %v, %v", wanted, got, err)
		}
	}
	_, err := Select(all, []string{"TestRest"})
	mentions(t, fmt.Sprint(err), "no scenario TestRest\n", "TestVIP")
}

func TestASecondRunOnTheSameLabIsRefused(t *testing.T) {
	built := Copy{Dir: filepath.Join(t.TempDir(), "code")}
	unlock, err := built.Lock(t.Context())
	must(t, err)
	defer unlock()
	_, err = built.Lock(t.Context())
	mentions(t, fmt.Sprint(err), "only once at a time")
}

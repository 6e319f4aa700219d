package suite

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
)

// Select gives the named scenarios in that order, or all if none is named.
func Select(all []Scenario, wanted []string) (chosen []Scenario, err error) {
	if len(wanted) == 0 {
		return all, nil
	}
	for _, name := range wanted {
		i := slices.IndexFunc(all, func(s Scenario) bool { return s.Name == name })
		if i < 0 {
			return nil, fmt.Errorf("there is no scenario %s\n  choose from: %s", name, names(all))
		}
		if !slices.Contains(chosen, all[i]) {
			chosen = append(chosen, all[i])
		}
	}
	return chosen, nil
}

func names(scenarios []Scenario) string {
	var all []string
	for _, s := range scenarios {
		all = append(all, s.Name)
	}
	return cmp.Or(strings.Join(all, " "), "none")
}

type outcome string

const (
	passed       outcome = "passed"
	passedBefore outcome = "passed before"
	failed       outcome = "FAILED"
	skipped      outcome = "SKIPPED"
	interrupted  outcome = "interrupted"
	notRun       outcome = "left"
)

// Runner takes scenarios through the lab.
type Runner struct {
	Memory Memory
	Out    io.Writer
	// Build is called before the first scenario, if any is left. Test runs one, with the output of go test -v.
	Build func(context.Context) error
	Test  func(ctx context.Context, name string, output io.Writer) error
}

// Run runs those of the scenarios that have not passed, also after one has failed. It is an error if any is left.
func (r Runner) Run(ctx context.Context, scenarios []Scenario) error {
	earlier, left := r.split(scenarios)
	fmt.Fprintf(r.Out, "e2e: skipping %d that passed for this code: %s\n", len(earlier), names(earlier))
	fmt.Fprintf(r.Out, "e2e: %d left: %s\n", len(left), names(left))
	if len(left) > 0 {
		fmt.Fprintln(r.Out, "e2e: building a copy of the code")
		if err := r.Build(ctx); err != nil {
			return err
		}
	}
	outcomes := map[Scenario]outcome{}
	var err error
	for i := 0; i < len(left) && err == nil && ctx.Err() == nil; i++ {
		fmt.Fprintf(r.Out, "e2e: starting %s, %d of %d\n", left[i].Name, i+1, len(left))
		outcomes[left[i]], err = r.runOne(ctx, left[i])
		fmt.Fprintf(r.Out, "e2e: %s %s\n", left[i].Name, outcomes[left[i]])
	}
	r.summarize(scenarios, outcomes)
	if _, left = r.split(scenarios); err == nil && len(left) > 0 {
		return fmt.Errorf("not passed: %s\n  to go on with these, run make e2e again", names(left))
	}
	return err
}

// List shows which of the scenarios have passed, and runs none.
func (r Runner) List(scenarios []Scenario) { r.summarize(scenarios, nil) }

func (r Runner) split(scenarios []Scenario) (earlier, left []Scenario) {
	for _, s := range scenarios {
		if _, ok := r.Memory.Passed(s); ok {
			earlier = append(earlier, s)
		} else {
			left = append(left, s)
		}
	}
	return earlier, left
}

// faultTotal is the last line of the scenarios' TestMain.
var faultTotal = regexp.MustCompile(`(?m)^MEASURED +(\d+) faults in all`)

// runOne returns an error only if the memory cannot be written.
func (r Runner) runOne(ctx context.Context, s Scenario) (outcome, error) {
	log, err := r.Memory.createLog(s)
	if err != nil {
		return notRun, err
	}
	defer log.Close()
	var output strings.Builder
	began := time.Now()
	succeeded := r.Test(ctx, s.Name, io.MultiWriter(&output, log, r.Out)) == nil
	switch {
	case !succeeded && ctx.Err() != nil:
		return interrupted, nil
	case !succeeded:
		return failed, nil
	case !strings.Contains("\n"+output.String(), "\n--- PASS: "+s.Name+" ("):
		// A test program also exits with 0 if the test was skipped, or none has the name.
		return skipped, nil
	}
	pass := Pass{At: time.Now(), Took: time.Since(began)}
	if match := faultTotal.FindStringSubmatch(output.String()); match != nil {
		pass.Faults, _ = strconv.Atoi(match[1]) // It is digits.
	}
	return passed, r.Memory.Remember(s, pass)
}

func (r Runner) summarize(scenarios []Scenario, outcomes map[Scenario]outcome) {
	table := tabwriter.NewWriter(r.Out, 0, 0, 2, ' ', 0)
	var passes, faults int
	var took time.Duration
	fmt.Fprintln(table)
	for _, s := range scenarios {
		result, ran := outcomes[s]
		pass, ok := r.Memory.Passed(s)
		switch {
		case ok:
			passes, faults, took = passes+1, faults+pass.Faults, took+pass.Took
			fmt.Fprintf(table, "%s\t%s\tin %s, at %s\n", s.Name, cmp.Or(result, passedBefore), pass.Took.Round(time.Second), pass.At.UTC().Format(time.RFC3339))
		case ran:
			fmt.Fprintf(table, "%s\t%s\tsee %s\n", s.Name, result, r.Memory.Log(s))
		default:
			fmt.Fprintf(table, "%s\t%s\t\n", s.Name, notRun)
		}
	}
	table.Flush()
	fmt.Fprintf(r.Out, "MEASURED %d of %d scenarios have passed for this code, in %s, with %d faults\n", passes, len(scenarios), took.Round(time.Second), faults)
}

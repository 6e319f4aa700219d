package chaos

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Counts is what a run did and found.
type Counts struct {
	Operations                        map[string]int
	Faults                            map[FaultKind]int
	Violations                        map[Invariant]int
	Commands, ClientCalls, Clusters   int
	Stale                             int
	SuccessesChecked, RefusalsChecked int
	Took                              time.Duration
}

func total[K comparable](counts map[K]int) (sum int) {
	for _, n := range counts {
		sum += n
	}
	return sum
}

func describe[K ~string](what string, counts map[K]int) string {
	text := fmt.Sprintf("%d %s\n", total(counts), what)
	for _, key := range slices.Sorted(maps.Keys(counts)) {
		text += fmt.Sprintf("  %4d %s\n", counts[key], key)
	}
	return text
}

func (c Counts) String() string {
	return fmt.Sprintf("In %s, on %d clusters: %d commands, of which %d successes and %d refusals were checked; %d calls of clients\n",
		c.Took.Round(time.Second), c.Clusters, c.Commands, c.SuccessesChecked, c.RefusalsChecked, c.ClientCalls) +
		describe(fmt.Sprintf("operations, %d from a stale file", c.Stale), c.Operations) + describe("faults", c.Faults) + describe("violations", c.Violations)
}

// Violated says whether any invariant was broken.
func (c Counts) Violated() bool { return total(c.Violations) > 0 }

// journal tells what happens, counts it, and keeps each command's output.
type journal struct {
	out    io.Writer
	dir    string
	began  time.Time
	round  int
	counts Counts
	// failure is the first file that could not be written.
	failure error
}

func (j *journal) clock(at time.Time) string { return at.UTC().Format(time.TimeOnly) }

func (j *journal) printf(format string, args ...any) {
	fmt.Fprintf(j.out, "%s %s\n", j.clock(time.Now()), fmt.Sprintf(format, args...))
}

func (j *journal) roundDir() string { return filepath.Join(j.dir, fmt.Sprint("round-", j.round)) }

func (j *journal) begin(r Round) {
	j.round = r.Number
	j.counts.Operations[r.Operation.Name]++
	if r.Stale != nil {
		j.counts.Stale++
	}
	if r.Rival != nil {
		j.counts.Operations[r.Rival.Name]++
	}
	j.failure = errors.Join(j.failure, os.MkdirAll(j.roundDir(), 0o700))
	fmt.Fprintf(j.out, "\n%s\n", r)
}

func (j *journal) schedulePath() string { return filepath.Join(j.dir, "schedule.jsonl") }

// save adds a round to the schedule that can be replayed.
func (j *journal) save(r Round) {
	file, err := os.OpenFile(j.schedulePath(), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err == nil {
		err = errors.Join(json.NewEncoder(file).Encode(r), file.Close())
	}
	j.failure = errors.Join(j.failure, err)
}

func (j *journal) command(o outcome, clusterfile string) {
	j.counts.Commands++
	name := fmt.Sprintf("%d-%s.log", j.counts.Commands, strings.Fields(o.command)[0])
	j.failure = errors.Join(j.failure, os.WriteFile(filepath.Join(j.roundDir(), name), []byte(o.output), 0o600))
	j.printf("exit %d after %s: %s -f %s (%s)", o.code, o.ended.Sub(o.began).Round(time.Second), o.command, clusterfile, name)
}

func (j *journal) fault(f Fault) {
	j.counts.Faults[f.Kind]++
	j.printf("fault: %s", f)
}

func (j *journal) missed(f Fault, why error) {
	lines := strings.Split(strings.TrimSpace(why.Error()), "\n")
	j.printf("not counted, since it found nothing to harm: %s: %.200s", f, strings.TrimSpace(lines[len(lines)-1]))
}

func (j *journal) violation(broken Invariant, format string, args ...any) {
	j.counts.Violations[broken]++
	j.printf("VIOLATION in round %d of %q: %s", j.round, broken, fmt.Sprintf(format, args...))
}

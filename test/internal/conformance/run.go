package conformance

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/installer/installer/test/internal/process"
)

// Runner runs tests against the cluster that KUBECONFIG names.
type Runner struct {
	// Programs is a folder with ginkgo and e2e.test.
	Programs  string
	Processes int
	Results   Results
	Installer string
	// Out gets a line for each verdict, and Log all that the tests print.
	Out, Log io.Writer
}

// Run tries each of the tests once. A test is named by a part of its name that no other has.
func (r Runner) Run(ctx context.Context, tests []string) error {
	// ginkgo gives up on some failures, such as that of one of its processes.
	for len(tests) > 0 {
		unjudged, err := r.once(ctx, tests)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if len(unjudged) == len(tests) {
			return errors.Join(fmt.Errorf("%d tests get no verdict, such as %s", len(tests), tests[0]), err)
		}
		tests = unjudged
	}
	return nil
}

func (r Runner) once(ctx context.Context, tests []string) (unjudged []string, err error) {
	args := []string{"-v", "--no-color", "--silence-skips", "--timeout=24h", "--procs=" + strconv.Itoa(r.Processes)}
	for _, test := range tests {
		args = append(args, "--focus="+strings.ReplaceAll(regexp.QuoteMeta(test), " ", " +"))
	}
	cmd := process.Command(ctx, r.Programs+"/ginkgo", append(args, r.Programs+"/e2e.test", "--", "--provider=skeleton", "--disable-log-dump")...)
	// Asked kindly, its processes would take minutes to tidy a cluster that is not used again.
	cmd.SysProcAttr.Setpgid = true
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.Stderr = r.Log
	output, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return tests, err
	}
	unjudged = r.judge(io.TeeReader(output, r.Log), tests)
	return unjudged, cmd.Wait()
}

var (
	// ending is the line above a test's name, once the test has ended. One that passed has no word in it.
	ending = regexp.MustCompile(`^• (\[(?:FAILED|TIMEDOUT|PANICKED)\] )?\[[0-9.]+ seconds\]`)
	// blame is what ginkgo puts into the name of a test that failed.
	blame = regexp.MustCompile(`\[(It|(Just)?(Before|After)(Each|All)|DeferCleanup[^\]]*|TOP-LEVEL)\]`)
)

// judge reads ginkgo's verbose output. Its reports would be easier to read, but come only at the end of a run.
func (r Runner) judge(output io.Reader, tests []string) (left []string) {
	left = slices.Clone(tests)
	var ended []string
	for lines := bufio.NewReader(output); ; {
		line, err := lines.ReadString('\n')
		if err != nil {
			return left
		}
		if ended == nil || strings.HasPrefix(line, "---") {
			ended = ending.FindStringSubmatch(line)
			continue
		}
		name := spaced(blame.ReplaceAllString(line, ""))
		i := slices.IndexFunc(left, func(test string) bool { return strings.Contains(name, test) })
		if i < 0 {
			continue
		}
		verdict := Verdict{left[i], ended[1] == "", r.Installer}
		if ended = nil; r.Results.Add(verdict) != nil {
			continue // It is tried again.
		}
		left = slices.Delete(left, i, i+1)
		fmt.Fprintf(r.Out, "%s %s (%d to go) %s\n", time.Now().Format(time.TimeOnly), map[bool]string{true: "PASSED", false: "FAILED"}[verdict.Passed], len(left), verdict.Test)
	}
}

func spaced(text string) string { return strings.Join(strings.Fields(text), " ") }

// Listed gives the conformance tests, from upstream's conformance.yaml.
func Listed(path string) (tests []string, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var entries []struct{ Codename string }
	err = yaml.Unmarshal(text, &entries)
	for _, entry := range entries {
		tests = append(tests, spaced(entry.Codename))
	}
	return tests, err
}

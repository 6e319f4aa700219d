package conformance

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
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
	// A verdict may be lost as its process ends, and ginkgo gives up on some failures.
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
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return tests, err
	}
	judge := &judge{Runner: r, left: slices.Clone(tests)}
	server := &http.Server{Handler: judge, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // It ends with the error of its shutdown.

	args := []string{"--no-color", "--silence-skips", "--timeout=24h", "--procs=" + strconv.Itoa(min(r.Processes, len(tests)))}
	for _, test := range tests {
		args = append(args, "--focus="+strings.ReplaceAll(regexp.QuoteMeta(test), " ", " +"))
	}
	cmd := process.Command(ctx, r.Programs+"/ginkgo", append(args, r.Programs+"/e2e.test", "--",
		"--provider=skeleton", "--disable-log-dump", "--progress-report-url=http://"+listener.Addr().String())...)
	cmd.Stdout, cmd.Stderr = r.Log, r.Log
	err = errors.Join(cmd.Run(), server.Shutdown(context.WithoutCancel(ctx)))
	return judge.left, err
}

// judge takes the reports that e2e.test posts after each test.
type judge struct {
	Runner
	sync.Mutex
	left []string
}

func (j *judge) ServeHTTP(_ http.ResponseWriter, request *http.Request) {
	var report struct{ Msg string }
	if json.NewDecoder(request.Body).Decode(&report) != nil {
		return
	}
	outcome, name, _ := strings.Cut(spaced(report.Msg), " ")
	j.Lock()
	defer j.Unlock()
	i := slices.IndexFunc(j.left, func(test string) bool { return strings.Contains(name, test) })
	if i < 0 || outcome != "PASSED" && outcome != "FAILED" {
		return
	}
	if err := j.Results.Add(Verdict{j.left[i], outcome == "PASSED", j.Installer}); err != nil {
		fmt.Fprintln(j.Out, "cannot remember a verdict:", err)
		return
	}
	j.left = slices.Delete(j.left, i, i+1)
	fmt.Fprintf(j.Out, "%s %s (%d to go) %s\n", time.Now().Format(time.TimeOnly), outcome, len(j.left), name)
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

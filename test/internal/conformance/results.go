// Package conformance runs Kubernetes' own tests, and remembers each verdict as it comes.
package conformance

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Verdict is one try of one test.
type Verdict struct {
	Test   string `json:"test"`
	Passed bool   `json:"passed"`
	// Installer is the version that built the cluster.
	Installer string `json:"installer"`
}

// Results is a file with a line for each verdict.
type Results string

// Read skips a line that it cannot read, such as one whose writer was killed.
func (r Results) Read() (verdicts []Verdict, err error) {
	text, err := os.ReadFile(string(r))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for line := range strings.Lines(string(text)) {
		var v Verdict
		if json.Unmarshal([]byte(line), &v) == nil {
			verdicts = append(verdicts, v)
		}
	}
	return verdicts, err
}

// Add starts with a line break, so that it never continues half a line.
func (r Results) Add(v Verdict) error {
	line, err := json.Marshal(v)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(string(r)), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(string(r), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(file, "\n%s", line)
	return errors.Join(err, file.Close())
}

// Tally sorts tests by what has become of them.
type Tally struct {
	// Retried have passed, but not at their first try.
	Passed, Retried, Failed, Untried []string
	Installers                       []string
}

// Count takes the verdicts in the order in which they came.
func Count(tests []string, verdicts []Verdict) (t Tally) {
	for _, test := range tests {
		own := slices.DeleteFunc(slices.Clone(verdicts), func(v Verdict) bool { return v.Test != test })
		switch last := len(own) - 1; {
		case last < 0:
			t.Untried = append(t.Untried, test)
		case !own[last].Passed:
			t.Failed = append(t.Failed, test)
		default:
			t.Passed = append(t.Passed, test)
			if !own[0].Passed {
				t.Retried = append(t.Retried, test)
			}
			if !slices.Contains(t.Installers, own[last].Installer) {
				t.Installers = append(t.Installers, own[last].Installer)
			}
		}
	}
	return t
}

// Left are the tests that have not passed.
func (t Tally) Left() []string { return slices.Concat(t.Untried, t.Failed) }

// Print ends with the counts.
func (t Tally) Print(w io.Writer) {
	for _, test := range t.Retried {
		fmt.Fprintln(w, "RETRIED", test)
	}
	for _, test := range t.Failed {
		fmt.Fprintln(w, "FAILED ", test)
	}
	fmt.Fprintf(w, "%d of %d passed, %d of them after a failure; %d failed; %d have not run\n",
		len(t.Passed), len(t.Passed)+len(t.Left()), len(t.Retried), len(t.Failed), len(t.Untried))
	for _, version := range t.Installers {
		fmt.Fprintln(w, "passes are from", version)
	}
}

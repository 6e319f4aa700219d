package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
)

const slowestSteps = 3

// openTrace runs before the command, so that a path that cannot be written costs no run.
func (a *app) openTrace() (err error) {
	if a.tracePath == "" {
		return nil
	}
	if old, err := os.Open(a.tracePath); err == nil {
		head := make([]byte, 16)
		n, _ := old.Read(head) // What cannot be read is found out below.
		old.Close()
		if n > 0 && !strings.HasPrefix(string(head), `{"traceEvents"`) {
			return usage("%s exists and is not a trace\n  name another file with --trace", a.tracePath)
		}
	}
	if a.traceFile, err = os.Create(a.tracePath); err != nil {
		return usage("--trace: %w", err)
	}
	return nil
}

// closeTrace also writes the trace of a run that failed, which is when it is wanted most.
func (a *app) closeTrace() error {
	if a.traceFile == nil {
		return nil
	}
	if a.view == nil {
		a.options()
		defer a.view.Close()
	}
	if err := errors.Join(a.view.WriteTrace(a.traceFile), a.traceFile.Close()); err != nil {
		return fmt.Errorf("cannot write the trace: %w", err)
	}
	return nil
}

// noteSlowest ends the progress view with where the time went.
func (a *app) noteSlowest() {
	a.view.Close()
	if lines := a.view.Slowest(slowestSteps); len(lines) > 0 {
		a.view.Note("Slowest steps:\n" + strings.Join(lines, "\n"))
	}
}

package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/installer/installer/pkg/remote"
	"github.com/installer/installer/runtime"
)

// captureLimit bounds what is kept of each stream of each host.
const captureLimit = 4 << 20

// execResult is one host's part of exec's JSON.
type execResult struct {
	Host string `json:"host"`
	// ExitCode is null unless the command is known to have ended.
	ExitCode  *int   `json:"exitCode"`
	Stdout    string `json:"stdout"`
	Stderr    string `json:"stderr"`
	Truncated bool   `json:"truncated,omitempty"`
}

// captures keeps the hosts' output for that.
type captures struct {
	mu      sync.Mutex
	streams map[string][2]*capture
}

type capture struct {
	mu        *sync.Mutex
	data      []byte
	truncated bool
}

func (c *capture) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	kept := min(len(data), captureLimit-len(c.data))
	c.data, c.truncated = append(c.data, data[:kept]...), c.truncated || kept < len(data)
	return len(data), nil
}

func (c *captures) of(host string) (stdout, stderr io.Writer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.streams[host] = [2]*capture{{mu: &c.mu}, {mu: &c.mu}}
	return c.streams[host][0], c.streams[host][1]
}

// report gives the result of a run that ended with these outcomes and this error.
func (c *captures) report(a *app, outcomes []runtime.Outcome, err error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A rolling run has no outcome for a host whose command it did not see end.
	for _, host := range slices.Sorted(maps.Keys(c.streams)) {
		if !slices.ContainsFunc(outcomes, func(o runtime.Outcome) bool { return o.Host == host }) {
			outcomes = append(outcomes, runtime.Outcome{Host: host, Err: errors.New("the command was not seen to end")})
		}
	}
	if outcomes == nil && err != nil {
		return err
	}
	hosts := []execResult{}
	a.document.problems = runtime.Problems(err, a.document.hosts...)
	for _, o := range outcomes {
		r := execResult{Host: o.Host}
		streams, began := c.streams[o.Host]
		if began {
			r.Stdout, r.Stderr, r.Truncated = string(streams[0].data), string(streams[1].data), streams[0].truncated || streams[1].truncated
		}
		switch exited, ran := errors.AsType[*remote.ExitError](o.Err); {
		case ran:
			r.ExitCode, err = &exited.Code, errors.Join(err, fmt.Errorf("%s: exit code %d", o.Host, exited.Code))
			a.document.problems = append(a.document.problems, runtime.Problem{
				Kind: "command", Host: o.Host, Message: fmt.Sprint("exit code ", exited.Code), Remedy: "see the host's stderr in this document",
			})
		case o.Err != nil:
			failure := fmt.Errorf("%s: %w", o.Host, o.Err)
			a.document.problems, err = append(a.document.problems, runtime.Problems(failure, o.Host)...), errors.Join(err, failure)
		case began:
			r.ExitCode = new(0)
		}
		hosts = append(hosts, r)
	}
	return errors.Join(err, result(a, map[string][]execResult{"hosts": hosts}, nil))
}

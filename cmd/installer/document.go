package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"unicode"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/pkg/remote"
	"github.com/installer/installer/runtime"
)

var errInterrupted = errors.New("interrupted; run the same command again to finish")

// document is what a program reads on standard output. It is held back until the run has ended, so that there is exactly one,
// however that comes about.
type document struct {
	// body is the command's result, if it came so far.
	body []byte
	// problems are those of a result that is itself the bad news.
	problems []runtime.Problem
	// cluster and hosts are the file's, once it has been read.
	cluster string
	hosts   []string
}

// errorDocument is the key "error", which a document has if and only if the exit code is not 0.
type errorDocument struct {
	Kind     string            `json:"kind"`
	ExitCode int               `json:"exitCode"`
	Message  string            `json:"message"`
	Problems []runtime.Problem `json:"problems"`
}

func (d *document) know(file *clusterfile.Cluster) {
	d.cluster, d.hosts = file.Metadata.Name, nil
	for _, h := range slices.Concat(file.Spec.Masters, file.Spec.Nodes) {
		d.hosts = append(d.hosts, h.ID())
	}
}

// blame adds problems from their text, as this kind unless they tell their own.
func (d *document) blame(kind string, texts ...string) {
	for _, text := range texts {
		for _, p := range runtime.Problems(errors.New(text), d.hosts...) {
			p.Kind = cmp.Or(p.Kind, kind)
			d.problems = append(d.problems, p)
		}
	}
}

// print writes the document of a run that ended with err. Text has been written as it came.
func (d *document) print(w io.Writer, format string, err error) error {
	text := d.body
	switch {
	case format == formatPrometheus && text == nil && err != nil:
		text = metricsOf(d.cluster, nil)
	case format == formatJSON && err != nil:
		failure, broken := encode(map[string]errorDocument{"error": d.describe(err)})
		if broken != nil {
			return broken
		}
		text = merged(text, failure)
	}
	if len(text) == 0 {
		return nil
	}
	_, err = w.Write(text)
	return err
}

func (d *document) describe(err error) errorDocument {
	e := errorDocument{ExitCode: exitCode(err), Message: remote.Clean(advised(err)), Problems: d.problems}
	e.Kind = map[int]string{exitFailed: "failed", exitUsage: "usage", exitRefused: "refused", exitDrift: "drift"}[e.ExitCode]
	remedy := "fix the cause, then run the same command again"
	switch _, invalid := errors.AsType[clusterfile.Faults](err); {
	case errors.Is(err, errInterrupted):
		e.Kind, e.Problems = "interrupted", nil
	case invalid && e.ExitCode == exitUsage:
		e.Kind = "file"
	case e.ExitCode == exitDrift:
		e.Problems = []runtime.Problem{{Message: "the cluster differs from the file", Remedy: "run: installer apply"}}
	}
	if len(e.Problems) == 0 {
		e.Problems = runtime.Problems(err, d.hosts...)
	}
	if len(e.Problems) == 0 {
		e.Problems = []runtime.Problem{{Message: "the command failed"}}
	}
	for i := range e.Problems {
		p := &e.Problems[i]
		p.Kind, p.Remedy = cmp.Or(p.Kind, e.Kind), cmp.Or(p.Remedy, remedy)
	}
	e.Message = cmp.Or(e.Message, e.Problems[0].Message)
	return e
}

// merged gives one object with the keys of both, in their order. A result that is a list cannot take a key, and gives way.
func merged(result, failure []byte) []byte {
	keys, isObject := bytes.CutSuffix(result, []byte("\n}\n"))
	if !isObject {
		return failure
	}
	return slices.Concat(keys, []byte(","), failure[1:])
}

// encode also escapes the characters that JSON allows and that could steer a terminal. They can stand only in strings.
func encode[T any](value T) ([]byte, error) {
	var plain, safe bytes.Buffer
	encoder := json.NewEncoder(&plain)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	for _, r := range plain.String() {
		if r > '~' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.Bytes(), nil
}

var outputWord = regexp.MustCompile(`^(?:--output(?:=|$)|-[vy]*o=?)(.*)`)

// askedFormat finds --output in a command line that could not be parsed, since the parser stops at the first fault.
func askedFormat(args []string) (format string) {
	for i, arg := range args {
		if arg == "--" {
			break
		}
		if found := outputWord.FindStringSubmatch(arg); found != nil && found[1] != "" {
			format = found[1]
		} else if found != nil && i+1 < len(args) {
			format = args[i+1]
		}
	}
	return format
}

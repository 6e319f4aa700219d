package step

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/installer/installer/internal/printable"
	"github.com/installer/installer/runtime/internal/plan"
)

// Commands takes what comes of the operator's own command. Its functions may be nil, and are called by several lanes at once.
type Commands struct {
	// Output gives the writers of the host with this ID.
	Output func(host string) (stdout, stderr io.Writer)
	Exited func(host string, code int)
}

// RunCommand runs the operator's command. The host remembers its success, so that it runs once for each ID.
type RunCommand struct {
	ID string
	// Args stay out of the step's text, which is logged.
	Args []string
	// Drained says that the node is cordoned meanwhile.
	Drained bool
}

func (RunCommand) Kind() plan.Kind           { return plan.Kind{Name: "run-command"} }
func (RunCommand) Describe(plan.Node) string { return "run the command" }

func (a RunCommand) Remedy(plan.Node) string {
	if a.Drained {
		return "fix the cause" + again + "; the node stays cordoned until that or an apply has run"
	}
	return "fix the cause"
}

func (a RunCommand) Do(ctx context.Context, t *Target) error {
	args := func(action string) []string { return []string{action, t.Files.Spec.DataDirs.Installer, a.ID} }
	if err := t.Host.Change(ctx, "command", nil, append(args("start"), a.Args...)...); err != nil {
		return err
	}
	report := commandReport{stdout: io.Discard, stderr: io.Discard}
	if t.Commands.Output != nil {
		report.stdout, report.stderr = t.Commands.Output(t.Node.ID)
	}
	if err := t.Host.Stream(ctx, "command", nil, &report, args("follow")...); err != nil {
		return err
	}
	if report.end == "" {
		return errors.New("the host's report on it was cut short")
	}
	// A lost connection must not have the step tried again from here, which could repeat a command that has failed.
	_ = t.Host.Change(ctx, "command", nil, args("forget")...)
	code, err := strconv.Atoi(report.end)
	if err != nil {
		return errors.New("it was cut off before its end; it must not reboot the host itself")
	}
	if t.Commands.Exited != nil {
		t.Commands.Exited(t.Node.ID, code)
	}
	if code != 0 {
		return errors.New(strings.Join(append([]string{fmt.Sprint("exit code ", code)}, report.lastLines()...), "\n    "))
	}
	return nil
}

// An error ends with so much of the output.
const tailBytes, tailLines = 1000, 5

// commandReport reads what "command.sh follow" prints.
type commandReport struct {
	stdout, stderr io.Writer
	pending, tail  []byte
	end            string
}

func (r *commandReport) Write(data []byte) (int, error) {
	r.pending = append(r.pending, data...)
	for {
		line, rest, whole := bytes.Cut(r.pending, []byte("\n"))
		if !whole {
			return len(data), nil
		}
		r.pending = rest
		kind, value, _ := strings.Cut(string(line), " ")
		if kind == "exit" {
			r.end = value
		} else if to := map[string]io.Writer{"out": r.stdout, "err": r.stderr}[kind]; to != nil {
			output, err := base64.StdEncoding.DecodeString(value)
			if err != nil {
				return 0, err
			}
			r.tail = append(r.tail, output...)
			r.tail = r.tail[max(len(r.tail)-tailBytes, 0):]
			_, _ = to.Write(output) // Output that nobody reads is no reason to leave a host halfway.
		}
	}
}

func (r *commandReport) lastLines() []string {
	lines := strings.FieldsFunc(printable.Clean(string(r.tail)), func(c rune) bool { return c == '\n' })
	return lines[max(len(lines)-tailLines, 0):]
}

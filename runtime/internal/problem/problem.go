// Package problem takes an error apart for programs: into its causes, each with a kind, a host and a remedy.
package problem

import (
	"cmp"
	"errors"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/pkg/remote"
	"github.com/installer/installer/runtime/internal/engine"
	"github.com/installer/installer/runtime/internal/fleet"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/refusal"
)

// Problem has the fields of runtime.Problem.
type Problem struct {
	Kind, Host, Node, Message string
	Details                   []string
	Remedy, Step, File        string
	Line                      int
	Field                     string
}

// Of lists an error's causes. hosts are the addresses that are to be known where they start a line.
func Of(err error, hosts []string) []Problem {
	return reader{hosts}.read(err)
}

type reader struct{ hosts []string }

// read follows the error's own structure, since errors.As would find only the first cause of a kind.
func (r reader) read(err error) (problems []Problem) {
	switch e := err.(type) { //nolint:errorlint // see above
	case nil:
		return nil
	case refusal.Reasons:
		return lists.Map(e, r.reason)
	case refusal.Reason:
		return []Problem{r.reason(e)}
	case *engine.Failures:
		return lists.Map(e.Failed, failure)
	case clusterfile.Faults:
		return lists.Map(e, func(f clusterfile.Fault) Problem {
			return Problem{Kind: "file", Message: f.Message, Remedy: "correct the file", File: f.File, Line: f.Line, Field: f.Field}
		})
	}
	text, causes := err.Error(), unwrap(err)
	if len(causes) > 1 && text == strings.Join(lists.Map(causes, error.Error), "\n") {
		return slices.Concat(lists.Map(causes, r.read)...)
	}
	// A wrapper that only marks its cause, or adds a remedy to it.
	for _, cause := range causes {
		if added, wraps := strings.CutPrefix(text, cause.Error()); wraps && (added == "" || strings.HasPrefix(added, "\n  ")) {
			problems = r.read(cause)
			for i := range problems {
				for line := range strings.Lines(strings.TrimSpace(added)) {
					problems[i].Remedy = joined(problems[i].Remedy, strings.TrimSpace(line))
				}
			}
			return problems
		}
	}
	return r.plain(text, kindOf(err))
}

func unwrap(err error) []error {
	if many, ok := err.(interface{ Unwrap() []error }); ok {
		return many.Unwrap()
	}
	if cause := errors.Unwrap(err); cause != nil {
		return []error{cause}
	}
	return nil
}

// kindOf is empty if only the caller can tell.
func kindOf(err error) string {
	if _, busy := errors.AsType[*fleet.Busy](err); busy {
		return "lock"
	}
	if errors.Is(err, remote.ErrUnreachable) || errors.Is(err, remote.ErrLogin) || errors.Is(err, remote.ErrHostKey) {
		return string(refusal.Access)
	}
	reason, _ := errors.AsType[refusal.Reason](err)
	return string(reason.Check)
}

func (r reader) reason(reason refusal.Reason) Problem {
	p := parse(reason.Message)
	p.Kind, p.Message = string(reason.Check), strings.TrimSuffix(p.Message, " ["+string(reason.Check)+"]")
	p.Details, p.Remedy = append(p.Details, reason.Details...), joined(p.Remedy, parse("\n  "+reason.Remedy).Remedy)
	if reason.Host == "" {
		return r.placed(p)
	}
	p.Host = reason.Host
	if named := label.FindStringSubmatch(reason.Host + ":"); named != nil {
		p.Node, p.Host = named[1], named[2]
	}
	return p
}

func failure(f engine.Failure) Problem {
	p := parse("cannot " + f.Step.String() + ": " + f.Err.Error())
	p.Kind, p.Step, p.Host, p.Node = cmp.Or(kindOf(f.Err), "step"), f.Step.Action.Kind().Name, f.Step.Node.ID, f.Step.Node.Name
	return p
}

// plain reads text as people do: each line that is not indented begins a problem.
func (r reader) plain(text, kind string) (problems []Problem) {
	for one := range strings.SplitSeq(strings.ReplaceAll(text, "\n ", "\x00 "), "\n") {
		if p := r.placed(parse(strings.ReplaceAll(one, "\x00 ", "\n "))); p.Message != "" {
			p.Kind = kind
			problems = append(problems, p)
		}
	}
	return problems
}

// parse splits one problem's text. A remedy is indented by two spaces, and evidence by more or none.
func parse(text string) (p Problem) {
	first, rest, _ := strings.Cut(text, "\n")
	p.Message = first
	for line := range strings.Lines(rest) {
		if strings.HasPrefix(line, "  ") && !strings.HasPrefix(line, "   ") {
			p.Remedy = joined(p.Remedy, strings.TrimSpace(line))
		} else if line = strings.TrimSpace(line); line != "" {
			p.Details = append(p.Details, line)
		}
	}
	// A short remedy stays on the line: "kubelet is stopped; start it: installer apply".
	if cause, remedy, found := strings.Cut(first, "; "); found && p.Remedy == "" && command.MatchString(remedy) {
		p.Message, p.Remedy = cause, remedy
	}
	return p
}

var (
	label   = regexp.MustCompile(`^(\S+) \((\S+)\)[: ]`)
	command = regexp.MustCompile(`: installer |run (that|the same) command`)
)

// placed takes the host from the start of the message.
func (r reader) placed(p Problem) Problem {
	if named := label.FindStringSubmatch(p.Message); named != nil && r.isHost(named[2]) {
		p.Node, p.Host, p.Message = named[1], named[2], strings.TrimPrefix(p.Message, named[1]+" ("+named[2]+"): ")
	} else if host, rest, found := strings.Cut(p.Message, ": "); found && r.isHost(host) {
		p.Host, p.Message = host, rest
	}
	return p
}

func (r reader) isHost(text string) bool {
	_, bare := netip.ParseAddr(text)
	_, withPort := netip.ParseAddrPort(text)
	return bare == nil || withPort == nil || slices.Contains(r.hosts, text)
}

func joined(a, b string) string { return strings.Trim(a+"\n"+b, "\n") }

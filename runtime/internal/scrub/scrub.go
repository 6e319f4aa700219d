// Package scrub removes secrets from text of any kind, by their look and by their known values.
// Where it must choose, it removes too much.
package scrub

import (
	"cmp"
	"encoding/base64"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Mark stands where a secret stood.
const Mark = "[removed]"

// span is the bytes of a text from start up to end.
type span struct{ start, end int }

// Scrubber removes secrets. Its zero value knows only their looks. Text may be called concurrently, but not beside Know or Learn.
type Scrubber struct{ known map[string]bool }

// Know adds values to remove wherever they stand, also when quoted, in a URL or in base64.
func (s *Scrubber) Know(values ...string) {
	if s.known == nil {
		s.known = map[string]bool{}
	}
	for _, value := range values {
		if strings.TrimSpace(value) == "" {
			continue
		}
		quoted := strconv.Quote(value)
		quoted = quoted[1 : len(quoted)-1]
		for _, form := range []string{
			value, quoted, strings.NewReplacer("<", `\u003c`, ">", `\u003e`, "&", `\u0026`).Replace(quoted),
			strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(quoted), strings.ReplaceAll(value, "'", "''"),
			url.QueryEscape(value), url.PathEscape(value), url.UserPassword("", value).String()[1:],
		} {
			s.known[form] = true
		}
		// In base64 a value has three looks, by what comes before it. The characters at its ends depend on its neighbours.
		for shift := range 3 {
			encoded := base64.RawStdEncoding.EncodeToString(append(make([]byte, shift), value...))
			if core := encoded[(shift*8+5)/6 : (shift+len(value))*8/6]; len(core) >= 6 {
				s.known[core] = true
			}
		}
	}
}

// Learn makes known whatever looks like a secret in a text, so that it is also removed where it does not look like one.
func (s *Scrubber) Learn(text string) {
	for _, found := range new(Scrubber).find(text, 0) {
		for line := range strings.Lines(text[found.start:found.end]) {
			// A guess must not take a short word out of every log.
			line = strings.TrimSpace(line)
			if len(line) >= 6 && !strings.HasPrefix(line, "-----") {
				plain, _ := url.PathUnescape(line) // What is not escaped has no other form.
				s.Know(line, plain)
			}
		}
	}
}

// Text gives the text with a Mark for each secret.
func (s *Scrubber) Text(text string) string {
	spans := s.find(text, 0)
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	var out strings.Builder
	done := 0
	for i, found := range spans {
		if i == 0 || found.start > done {
			out.WriteString(text[done:found.start])
			out.WriteString(Mark)
		}
		done = max(done, found.end)
	}
	out.WriteString(text[done:])
	return out.String()
}

// find looks at the untouched text with every rule, so that none hides from another what it would have found.
// depth counts the layers of base64 that the text came out of.
func (s *Scrubber) find(text string, depth int) []span {
	spans := slices.Concat(s.knownValues(text), pemKeys(text), s.wrapped(text, depth), namedValues(text), tokens(text))
	return slices.DeleteFunc(spans, func(found span) bool { return found.start >= found.end })
}

func (s *Scrubber) knownValues(text string) (spans []span) {
	for value := range s.known {
		for at := range occurrences(text, value) {
			// A very short one would shred every word, and the gaps would spell it out.
			if end := at + len(value); len(value) >= 4 || !isAlnum(byteAt(text, at-1)) && !isAlnum(byteAt(text, end)) {
				spans = append(spans, span{at, end})
			}
		}
	}
	return spans
}

package main

import (
	"io"
	"regexp"
	"strings"

	"github.com/mattn/go-runewidth"

	"github.com/installer/installer/runtime"
)

// planFor lays a plan out for w. A file or a pipe keeps one line for each step.
func planFor(w io.Writer, p *runtime.Plan) string {
	cols, _ := size(w)
	return fold(p.String(), cols)
}

// headed lays a message out for standard error.
func (a *app) headed(c color, heading, text string) string {
	cols, _ := size(a.stderr)
	return strings.Replace(foldMessage(heading+text, cols), heading, a.paint(c, heading), 1)
}

// unfoldable matches a line with a command to paste, known by our name or by a flag, and a row of a table.
var unfoldable = regexp.MustCompile(`(^ +|: )installer [a-z]|\w -[a-zA-Z] |\w --[a-z-]+=|\S  +\S`)

func foldMessage(text string, cols int) string {
	var folded strings.Builder
	for line := range strings.Lines(text) {
		if !unfoldable.MatchString(line) {
			line = fold(line, cols)
		}
		folded.WriteString(line)
	}
	return folded.String()
}

// fold breaks long lines at spaces, and indents the rest past the line's mark. A word is never cut.
func fold(text string, cols int) string {
	if cols <= 0 {
		return text
	}
	var out strings.Builder
	for line := range strings.Lines(text) {
		rest := strings.TrimLeft(line, " ")
		indent := len(line) - len(rest)
		out.WriteString(line[:indent])
		used := indent
		for i, word := range strings.Split(rest, " ") {
			width := runewidth.StringWidth(word)
			switch {
			case i == 0:
			case i > 1 && used+1+width > cols:
				used = indent + 2
				out.WriteString("\n" + strings.Repeat(" ", used))
			default:
				used++
				out.WriteByte(' ')
			}
			used += width
			out.WriteString(word)
		}
	}
	return out.String()
}

package main

import (
	"io"
	"strings"

	"github.com/mattn/go-runewidth"

	"github.com/installer/installer/runtime"
)

// planFor lays a plan out for w. A file or a pipe keeps one line for each step.
func planFor(w io.Writer, p *runtime.Plan) string {
	cols, _ := size(w)
	return fold(p.String(), cols)
}

// fold breaks long lines at spaces, and indents the rest past the line's mark. A word is never cut.
// Errors are not folded, so that the commands in them can be pasted.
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

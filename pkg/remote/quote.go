package remote

import (
	"fmt"
	"strings"

	"github.com/installer/installer/internal/shell"
)

func quoteAll(args []string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = shell.Quote(arg)
	}
	return strings.Join(words, " ")
}

// forAnyShell returns a line on which any login shell hands script to /bin/sh.
//
// sh, fish and tcsh agree about single quotes only around printable ASCII
// without ' or !, and without a backslash before a quote or a backslash. So
// everything else travels as an octal escape, and printf restores it.
func forAnyShell(script string) string {
	var line strings.Builder
	line.WriteString(`exec /bin/sh -c 'LC_ALL=C; export LC_ALL; eval "$(printf "$1")"' sh '`)
	for i := range len(script) {
		if c := script[i]; c < ' ' || c > '~' || strings.IndexByte(`'\!%`, c) >= 0 {
			fmt.Fprintf(&line, `\%03o`, c)
		} else {
			line.WriteByte(c)
		}
	}
	return line.String() + "'"
}

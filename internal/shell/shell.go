// Package shell keeps text from being read as shell syntax.
package shell

import "strings"

// Quote makes s one word for a POSIX shell.
func Quote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }

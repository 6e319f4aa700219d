// Package printable takes out of text whatever could steer a terminal.
package printable

import (
	"regexp"
	"strings"
	"unicode"
)

// escapeCodes matches control sequences, control strings (which a newline
// ends here, so that an unfinished one hides no more than a line) and the
// short escapes of ECMA-48.
var escapeCodes = regexp.MustCompile(`(?:\x1b\[|\x{9b})[0-?]*[ -/]*[@-~]?` +
	`|(?:\x1b[\]PX^_]|[\x{90}\x{98}\x{9d}-\x{9f}])[^\x07\x1b\x{9c}\n]*` +
	`|\x1b[ -/]*[0-~]`)

// Clean removes escape codes, changes of text direction, and control characters other than \n and \t.
func Clean(s string) string {
	s = strings.ToValidUTF8(s, "\uFFFD")
	// Nearly all text has none, and the expression is slow.
	if strings.ContainsFunc(s, func(r rune) bool { return r == 0x1b || r >= 0x80 && r <= 0x9f }) {
		s = escapeCodes.ReplaceAllString(s, "")
	}
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			return -1
		}
		return r
	}, s)
}

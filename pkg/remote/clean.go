package remote

import (
	"regexp"
	"strings"
	"sync"
	"unicode"
)

// escapeCodes matches control sequences, control strings (which a newline
// ends here, so that an unfinished one hides no more than a line) and the
// short escapes of ECMA-48.
var escapeCodes = regexp.MustCompile(`(?:\x1b\[|\x{9b})[0-?]*[ -/]*[@-~]?` +
	`|(?:\x1b[\]PX^_]|[\x{90}\x{98}\x{9d}-\x{9f}])[^\x07\x1b\x{9c}\n]*` +
	`|\x1b[ -/]*[0-~]`)

// Clean makes what a host printed safe to show. It removes escape codes,
// changes of text direction, and control characters other than \n and \t.
func Clean(s string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			return -1
		}
		return r
	}, escapeCodes.ReplaceAllString(strings.ToValidUTF8(s, "\uFFFD"), ""))
}

const (
	tailBytes = 8 << 10
	tailLines = 20
)

// tail is a writer that keeps only the end of what it is given.
type tail struct {
	mu  sync.Mutex
	end []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.end = append(t.end, p[max(0, len(p)-tailBytes):]...)
	t.end = t.end[max(0, len(t.end)-tailBytes):]
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	lines := strings.Split(strings.TrimSpace(Clean(string(t.end))), "\n")
	return strings.Join(lines[max(0, len(lines)-tailLines):], "\n")
}

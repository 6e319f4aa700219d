package tree

import (
	"fmt"
	"math/bits"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxNotes keeps the report on a file of rubbish small.
const maxNotes = 1000

// maxRepeats allows for one fault that every host of the largest cluster has.
const maxRepeats = 10 * maxNotes

// Note is something to tell the user about one place in a file.
type Note struct {
	Line           int
	Field, Message string
}

// Report collects faults and warnings. Its notes are safe to print on a terminal.
type Report struct {
	Faults, Warnings []Note
	seen             map[Note]bool
	// repeats counts the faults that were recorded before.
	repeats int
}

// Full says that the file is refused and no further fault will be listed, so that looking for more is a waste.
func (r *Report) Full() bool { return len(r.Faults) > maxNotes || r.repeats > maxRepeats }

// Fault records that n is invalid.
func (r *Report) Fault(n *Node, format string, args ...any) {
	if r.Full() {
		return
	}
	before := len(r.Faults)
	r.add(&r.Faults, n, format, args)
	if len(r.Faults) == before {
		r.repeats++
	}
}

// Warn records that n is unwise, or is not acted on.
func (r *Report) Warn(n *Node, format string, args ...any) {
	r.add(&r.Warnings, n, format, args)
}

// Unknown records that n's key is not among known, and returns the key that was likely meant.
func (r *Report) Unknown(n *Node, known []string) string {
	if r.Full() {
		return ""
	}
	near := Nearest(n.Key, known)
	switch {
	case near != "":
		r.Fault(n, "unknown field; did you mean %q?", near)
	case len(known) <= 16:
		r.Fault(n, "unknown field; the fields here are %s", strings.Join(known, ", "))
	default:
		r.Fault(n, "unknown field; remove it, or check its spelling and indentation")
	}
	return near
}

func (r *Report) add(notes *[]Note, n *Node, format string, args []any) {
	if len(*notes) > maxNotes {
		return
	}
	note := Note{Field: Printable(n.Path()), Message: Printable(fmt.Sprintf(format, args...))}
	if n != nil {
		note.Line = n.Line
	}
	if len(*notes) == maxNotes {
		note.Message = "too many problems; the rest are not listed"
	}
	if r.seen == nil {
		r.seen = map[Note]bool{}
	}
	if !r.seen[note] {
		r.seen[note] = true
		*notes = append(*notes, note)
	}
}

// Printable escapes whatever a terminal would act on or hide.
func Printable(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return b.String()
}

// Clip shortens a user's text for a message, and hides the login of a URL in it.
func Clip(s string) string {
	if start := strings.Index(s, "://"); start >= 0 {
		if at := strings.LastIndexByte(s, '@'); at > start && !strings.HasPrefix(s[at:], "@sha256:") {
			s = s[:start] + "://xxxxx" + s[at:]
		}
	}
	end := 100
	if len(s) <= end {
		return s
	}
	for end > 0 && !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end] + "..."
}

// HasControl reports whether s has a control character that is not in allowed.
func HasControl(s, allowed string) bool {
	return strings.ContainsFunc(s, func(r rune) bool {
		return (unicode.IsControl(r) || r == '\u2028' || r == '\u2029') && !strings.ContainsRune(allowed, r)
	})
}

// OneOf is the message for a value that is not among known.
func OneOf(value string, known []string) string {
	message := fmt.Sprintf("%q is not one of %s", Clip(value), strings.Join(known, ", "))
	if near := Nearest(value, known); near != "" {
		message += fmt.Sprintf("; did you mean %q?", near)
	}
	return message
}

// Nearest returns the known word that word is a misspelling of, or "".
func Nearest(word string, known []string) string {
	if len(word) > 64 {
		return ""
	}
	word = strings.ToLower(strings.TrimSpace(word))
	best, least := "", min(max(1, (len(word)+1)/3), 3)+1
	used := letters(word)
	for _, k := range known {
		// An edit changes the length by one at most, and the letters in use by two.
		if max(len(word)-len(k), len(k)-len(word)) >= least || bits.OnesCount32(used^letters(k)) >= 2*least {
			continue
		}
		if d := distance(word, strings.ToLower(k)); d < least {
			best, least = k, d
		}
	}
	return best
}

// letters gives the set of a word's bytes, in which a letter's two cases fall together.
func letters(word string) (set uint32) {
	for i := range len(word) {
		set |= 1 << (word[i] % 32)
	}
	return set
}

// distance counts the insertions, deletions, changes and swaps of neighbours between a and b.
func distance(a, b string) int {
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := 1; i <= len(a); i++ {
		older, old, row = old, row, older
		row[0] = i
		for j := 1; j <= len(b); j++ {
			change := old[j-1]
			if a[i-1] != b[j-1] {
				change++
			}
			row[j] = min(change, old[j]+1, row[j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
	}
	return row[len(b)]
}

package scrub

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strings"
)

const (
	// keyLimit is more than the longest key takes with a log's prefix on each line.
	keyLimit = 32 << 10
	// fullLine is the least that a line of wrapped base64 has, unless it is the last.
	fullLine = 40
	// shortestWrapped is the least base64 that is worth opening, and deepest the most layers that are opened.
	shortestWrapped, deepest = 24, 3
)

var keyMarker = regexp.MustCompile(`-----(BEGIN|END) [A-Z0-9 ]*PRIVATE KEY[A-Z ]*(?:-----)?`)

// pemKeys finds private keys, also where a log has cut off either end or put a prefix on each line.
func pemKeys(text string) (spans []span) {
	markers := keyMarker.FindAllStringIndex(text, -1)
	begins := func(i int) bool { return strings.HasPrefix(text[markers[i][0]:], "-----BEGIN") }
	for i := 0; i < len(markers); i++ {
		at := markers[i][0]
		switch {
		case begins(i) && i+1 < len(markers) && !begins(i+1) && markers[i+1][0]-at < keyLimit:
			i++
			spans = append(spans, span{at, markers[i][1]})
		case begins(i):
			end := lineEnd(text, at)
			spans = append(spans, span{at, end})
			for misses := 0; end < len(text) && end-at < keyLimit && misses < 4; { // An encrypted key has three lines of headers.
				end = lineEnd(text, end+1)
				if piece := lastBase64(text, end); piece.end-piece.start >= fullLine {
					spans, misses = append(spans, piece), 0
				} else if misses++; misses == 1 {
					spans = append(spans, piece)
				}
			}
		default:
			start := lineStart(text, at)
			spans = append(spans, span{start, markers[i][1]})
			for last := true; start > 0 && at-start < keyLimit; last = false {
				piece := lastBase64(text, start-1)
				spans, start = append(spans, piece), lineStart(text, start-1)
				if !last && piece.end-piece.start < fullLine {
					break
				}
			}
		}
	}
	return spans
}

func isTrailing(c byte) bool { return isBlank(c) || isQuote(c) || c == '=' || c == ',' }

// lastBase64 gives the base64 that a line ends with.
func lastBase64(text string, lineEnd int) span {
	end := backward(text, lineEnd, isTrailing)
	return span{backward(text, end, isBase64), end}
}

// wrapped finds base64, on one line or many, that holds a key or any other secret.
func (s *Scrubber) wrapped(text string, depth int) (spans []span) {
	if depth >= deepest {
		return nil
	}
	taken := map[int]bool{}
	for at := 0; at < len(text); at++ {
		if text[at] == '\\' && byteAt(text, at+1) == 'n' {
			at++
			continue
		}
		piece := span{at, forward(text, at, isBase64)}
		at = max(at, piece.end-1)
		if piece.end-piece.start < shortestWrapped || taken[piece.start] {
			continue
		}
		var pieces []span
		var joined strings.Builder
		for ; piece.end > piece.start && !taken[piece.start]; piece = continuation(text, piece) {
			taken[piece.start] = true
			joined.WriteString(text[piece.start:piece.end])
			pieces = append(pieces, span{piece.start, forward(text, piece.end, func(c byte) bool { return c == '=' })})
		}
		if s.hides(joined.String(), depth) {
			spans = append(spans, pieces...)
		}
	}
	return spans
}

// escapedBreak is a line break within a quoted string.
var escapedBreak = regexp.MustCompile(`^(?:\\+r)?\\+n *`)

// continuation gives the next line of wrapped base64, or nothing.
func continuation(text string, piece span) span {
	end := forward(text, piece.end, isBlank)
	switch {
	case piece.end-piece.start < fullLine || end == len(text):
	case text[end] == '\n':
		return lastBase64(text, lineEnd(text, end+1))
	case text[end] == '\\':
		if gap := escapedBreak.FindString(window(text, end, 64)); gap != "" {
			return span{end + len(gap), forward(text, end+len(gap), isBase64)}
		}
	}
	return span{}
}

// hides tries each alignment, since the start may be cut off or have something else glued to it.
func (s *Scrubber) hides(encoded string, depth int) bool {
	// How keys begin: PKCS #1, PKCS #8 with RSA and with Edwards curves, SEC 1 with each curve, and OpenSSH.
	beginnings := []string{
		"\x02\x01\x00\x02\x82", "\x02\x01\x00\x30\x0d\x06\x09", "\x02\x01\x00\x30\x05\x06\x03\x2b\x65",
		"\x02\x01\x01\x04\x20", "\x02\x01\x01\x04\x30", "\x02\x01\x01\x04\x42", "openssh-key-v1",
	}
	readable := func(c byte) bool { return c >= ' ' && c <= '~' || c == '\n' || isBlank(c) }
	for shift := range 4 {
		data, _ := base64.RawStdEncoding.DecodeString(encoded[shift:]) // It gives all but a stray last character.
		decoded := string(data)
		if slices.ContainsFunc(beginnings, func(b string) bool { return strings.Contains(decoded, b) }) {
			return true
		}
		for at := 0; at < len(decoded); at++ {
			end := forward(decoded, at, readable)
			if end-at >= 12 && len(s.find(decoded[at:end], depth+1)) > 0 {
				return true
			}
			at = end
		}
	}
	return false
}

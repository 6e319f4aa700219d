package scrub

import (
	"iter"
	"strings"
)

// Logs run to many megabytes, where a regular expression with no fixed start manages only a few each second.
// So the rules find their places with these, and try expressions only there.

func occurrences(text, part string) iter.Seq[int] {
	return func(yield func(int) bool) {
		for at := 0; ; at++ {
			next := strings.Index(text[at:], part)
			at += next
			if next < 0 || !yield(at) {
				return
			}
		}
	}
}

// byteAt gives a line break outside the text.
func byteAt(text string, at int) byte {
	if at < 0 || at >= len(text) {
		return '\n'
	}
	return text[at]
}

// forward gives the first place from at on whose byte does not fit.
func forward(text string, at int, fits func(byte) bool) int {
	for at < len(text) && fits(text[at]) {
		at++
	}
	return at
}

// backward gives the start of the fitting bytes that end at at.
func backward(text string, at int, fits func(byte) bool) int {
	for at > 0 && fits(text[at-1]) {
		at--
	}
	return at
}

// window bounds what an expression has to look at.
func window(text string, at, size int) string { return text[at:min(len(text), at+size)] }

func lineStart(text string, at int) int { return strings.LastIndexByte(text[:at], '\n') + 1 }

func lineEnd(text string, at int) int {
	if n := strings.IndexByte(text[at:], '\n'); n >= 0 {
		return at + n
	}
	return len(text)
}

func isLowerOrDigit(c byte) bool { return 'a' <= c && c <= 'z' || '0' <= c && c <= '9' }
func isAlnum(c byte) bool        { return isLowerOrDigit(c) || 'A' <= c && c <= 'Z' }
func isBase64(c byte) bool       { return isAlnum(c) || c == '+' || c == '/' }
func isName(c byte) bool         { return isAlnum(c) || c == '_' || c == '-' || c == '.' }
func isBlank(c byte) bool        { return c == ' ' || c == '\t' || c == '\r' }
func isWord(c byte) bool         { return !isBlank(c) && c != '\n' }
func isQuote(c byte) bool        { return c == '"' || c == '\'' }
func isBackslash(c byte) bool    { return c == '\\' }

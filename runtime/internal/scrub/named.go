package scrub

import (
	"regexp"
	"slices"
	"strings"
)

// secrecy is what a name says of its value.
type secrecy int

const (
	public secrecy = iota
	// word is for names that also end a clause, as in "cannot get a token: no route". Within a line, one word goes.
	word
	// phrase is for values that may hold spaces.
	phrase
)

// secrecyOf goes by a name's end, so that token-auth-file and secretName stay readable.
func secrecyOf(name string) secrecy {
	name = strings.TrimRight(strings.ToLower(name), "0123456789_-.")
	for _, ending := range []string{"data", "value", "base", "hash"} {
		name = strings.TrimRight(strings.TrimSuffix(name, ending), "_-.")
	}
	last := name[strings.LastIndexAny(name, "_-.")+1:]
	ends := func(endings ...string) bool {
		return slices.ContainsFunc(endings, func(e string) bool { return strings.HasSuffix(strings.TrimSuffix(last, "s"), e) })
	}
	switch {
	case last == "pass" || ends("password", "passwd", "passphrase", "authorization", "cookie"):
		return phrase
	case ends("secret", "token", "credential", "cred", "auth", "pwd") || strings.HasSuffix(name, "_key"):
		return word
	case ends("key"):
		owner := strings.TrimRight(name[:strings.LastIndex(name, "key")], "_-.")
		for _, kind := range []string{"api", "access", "private", "secret", "client", "certificate", "encryption", "account", "signing", "license", "tls"} {
			if strings.HasSuffix(owner, kind) {
				return word
			}
		}
	}
	return public
}

// Each is tried just after a name. Quotes may be escaped, as in JSON within a log's string.
var (
	assigned = regexp.MustCompile(`^(?:\\*["'])?[ \t]*(=>|:=|[:=])[ \t]*`)
	// nextArgument follows a flag on a command line, or in a list.
	nextArgument = regexp.MustCompile(`^(?:\\*["'])?(?:,\s*|[ \t]*\r?\n[ \t]*- +|[ \t]+)`)
	// valueNext and nameNext are for the name and value pairs of a pod's env and of kubeadm's extraArgs.
	valueNext = regexp.MustCompile(`^(?:\\*["'])?,?(?:\s|\\+n)*(?:\\*["'])?[Vv]alue(?:\\*["'])?[ \t]*:[ \t]*`)
	nameNext  = regexp.MustCompile(`^(?:\\*["'])?[ \t]*:[ \t]*([^\n}]*?),?\s*(?:\\*["'])?name(?:\\*["'])?: *(?:\\*["'])?([\w.-]+)`)
)

var (
	mapping  = regexp.MustCompile(`^(?:\{\s*(?:\}|$|\\*["']?[\w-]+\\*["']?\s*[:=])|(?:- +)?["']?[\w./-]+["']?:(?:\s|$))`)
	harmless = regexp.MustCompile(`^(?:true|false|null|nil|\[\]|/(?:etc|var|run|usr|opt|home|root)/[\w./-]+)[,}]*$`)
	block    = regexp.MustCompile(`^[|>][+\d-]*\s*$`)
)

// namedValues finds the values of secret names in YAML, JSON, TOML, env files, headers, queries, flags and logs.
func namedValues(text string) (spans []span) {
	for at := 0; at < len(text); at++ {
		name := span{at, forward(text, at, isName)}
		at = name.end
		if name.end-name.start < 3 {
			continue
		}
		if text[name.start:name.end] == "value" {
			rest := window(text, at, 1024)
			if m := nameNext.FindStringSubmatchIndex(rest); m != nil && secrecyOf(rest[m[4]:m[5]]) != public {
				spans = append(spans, span{at + m[2], at + m[3]})
			}
		}
		if kind := secrecyOf(text[name.start:name.end]); kind != public {
			for _, found := range valueOf(text, name, kind) {
				if found.start < found.end && (found.end-found.start > 256 || !harmless.MatchString(text[found.start:found.end])) {
					spans = append(spans, found)
				}
			}
		}
	}
	return spans
}

func valueOf(text string, name span, kind secrecy) []span {
	rest := window(text, name.end, 256)
	lead := backward(text, name.start, func(c byte) bool { return isBlank(c) || isQuote(c) || c == '-' })
	first := byteAt(text, lead-1) == '\n' || strings.HasSuffix(text[:lead], "export")
	if m := valueNext.FindString(rest); m != "" {
		key := name.end + strings.LastIndex(m, "alue") - 1
		spans := value(text, key, name.end+len(m), true)
		// kubelet prints a failing container on one line.
		if n := strings.Index(text[spans[0].start:spans[0].end], ",ValueFrom:"); n >= 0 {
			spans[0].end = spans[0].start + n
		}
		return spans
	}
	if m := assigned.FindStringSubmatch(rest); m != nil {
		at, colon := name.end+len(m[0]), m[1] == ":"
		switch before := byteAt(text, name.start-1); {
		case colon && before == '/' && strings.HasPrefix(rest, ": "):
			return nil // It is a path, and an error follows.
		case !colon && isQuote(before) && rest[0] == '=' && !isQuote(byteAt(text, at)):
			// The quotes are around both: "--password=two words".
			if whole, closed := quoted(text, backward(text, name.start-1, isBackslash)); closed && whole.end >= at {
				return []span{{at, whole.end}}
			}
		}
		return value(text, name.start, at, first || colon && kind == phrase)
	}
	if m := nextArgument.FindString(rest); m != "" && text[name.start] == '-' {
		if at := name.end + len(m); byteAt(text, forward(text, at, isQuote)) != '-' {
			return value(text, name.start, at, strings.Contains(m, "\n"))
		}
	}
	return nil
}

// value gives at least one span, maybe empty, for what starts at at and belongs to the name at key.
// If it is not quoted, it is one word or else the rest of its line.
func value(text string, key, at int, wholeLine bool) []span {
	if isQuote(byteAt(text, forward(text, at, isBackslash))) {
		found, closed := quoted(text, at)
		if closed {
			return []span{found}
		}
		return append([]span{found}, below(text, key, found.end)...)
	}
	end := lineEnd(text, at)
	start := window(text[:end], at, 128)
	switch {
	case strings.HasPrefix(start, "{") && mapping.MatchString(start):
		return []span{{}} // Its own names say what in it is secret.
	case strings.TrimSpace(start) == "":
		if lines := below(text, key, end); len(lines) > 0 && !mapping.MatchString(text[lines[0].start:lines[0].end]) {
			return lines
		}
		return []span{{}}
	case block.MatchString(start):
		return append([]span{{}}, below(text, key, end)...)
	case text[at] == '[':
		if n := strings.IndexByte(window(text, at, 4096), ']'); n >= 0 && (!wholeLine || at+n > end) {
			return []span{{at, forward(text, at+n, isWord)}}
		}
	}
	if !wholeLine {
		return []span{{at, forward(text, at, isWord)}}
	}
	return append([]span{{at, max(at, backward(text, end, isBlank))}}, below(text, key, end)...)
}

// quoted gives what is within the quotes that open at at, or the rest of the line if they do not close there.
func quoted(text string, at int) (within span, closed bool) {
	open := forward(text, at, isBackslash)
	quote, escapes, start := text[open], open-at, open+1
	if triple := strings.Repeat(string(quote), 3); strings.HasPrefix(text[open:], triple) {
		if n := strings.Index(window(text, open+3, keyLimit), triple); n > 0 {
			return span{open + 3, open + 3 + n}, true
		}
	}
	for at = start; byteAt(text, at) != '\n'; at++ {
		if text[at] != quote {
			continue
		}
		switch end := backward(text, at, isBackslash); {
		case (at-end)%(2*escapes+2) != escapes:
		case quote == '\'' && byteAt(text, at+1) == quote:
			at++ // YAML doubles it.
		case quote == '\'' && strings.HasPrefix(text[at:], `'\''`):
			at += 3 // So the shell writes it.
		default:
			return span{start, at - escapes}, true
		}
	}
	return span{start, at}, false
}

// below gives the lines after end that are indented further than the name at key. It goes by columns, so a log's prefix does no harm.
func below(text string, key, end int) (lines []span) {
	const deepestIndent = 200
	from := max(0, key-deepestIndent)
	start := from + lineStart(text[from:], key-from)
	if start == from && from > 0 {
		return nil
	}
	for column := key - start; end < len(text) && end-key < keyLimit; {
		start, end = end+1, lineEnd(text, end+1)
		if strings.TrimSpace(text[start:end]) == "" {
			continue
		}
		if start+column >= end || !isBlank(text[start+column]) || column > 0 && !isBlank(text[start+column-1]) {
			break
		}
		lines = append(lines, span{forward(text, start+column, isBlank), end})
	}
	return lines
}

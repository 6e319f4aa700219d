package tree

import (
	"regexp"
	"strconv"
	"strings"
)

var (
	// Only what every YAML reader takes for the same string goes without quotes.
	plainText = regexp.MustCompile(`^([A-Za-z_/]|~/|\d+\.\d+\.\d|\d+[dhmsy])[\w./@:=+-]*$`)
	keyword   = regexp.MustCompile(`(?i)^(y|n|yes|no|on|off|true|false|null|_[\d_.e+-]*)$`)
)

// Quote writes text as a YAML string, in quotes only where they are needed.
func Quote(text string) string {
	if plainText.MatchString(text) && !keyword.MatchString(text) && !strings.HasSuffix(text, ":") {
		return text
	}
	return strconv.Quote(strings.ToValidUTF8(text, "\ufffd"))
}

// Flow writes n on one line. With json, every string has quotes.
func (n *Node) Flow(json bool) string {
	quote := func(text string) string {
		if json || strings.Contains(text, ":") {
			return strconv.Quote(text)
		}
		return Quote(text)
	}
	parts := make([]string, len(n.Kids))
	for i, kid := range n.Kids {
		parts[i] = kid.Flow(json)
		if n.Kind == Map {
			parts[i] = quote(kid.Key) + ": " + parts[i]
		}
	}
	switch n.Kind {
	case Map:
		return "{" + strings.Join(parts, ", ") + "}"
	case List:
		return "[" + strings.Join(parts, ", ") + "]"
	case String:
		return quote(n.Text)
	case Bare:
		return n.Text
	}
	return "null"
}

// Block writes n as whole lines, each after indent.
func (n *Node) Block(indent string) string {
	var b strings.Builder
	n.block(&b, indent, indent)
	return b.String()
}

func (n *Node) block(b *strings.Builder, first, indent string) {
	if len(n.Kids) == 0 {
		b.WriteString(first + n.leaf(indent) + "\n")
	}
	deeper := indent + "  "
	for _, kid := range n.Kids {
		switch {
		case n.Kind == List:
			kid.block(b, first+"- ", deeper)
		case len(kid.Kids) == 0:
			kid.block(b, first+Quote(kid.Key)+": ", deeper)
		default:
			b.WriteString(first + Quote(kid.Key) + ":\n")
			kid.block(b, deeper, deeper)
		}
		first = indent
	}
}

func (n *Node) leaf(indent string) string {
	if n.Kind != String {
		return n.Flow(false)
	}
	body, lines := strings.CutSuffix(n.Text, "\n")
	odd := strings.ContainsFunc(body, func(r rune) bool { return r != '\n' && !strconv.IsPrint(r) })
	if !lines || odd || body == "" || body != strings.TrimSpace(body) {
		return Quote(n.Text)
	}
	var b strings.Builder
	b.WriteString("|")
	for line := range strings.SplitSeq(body, "\n") {
		b.WriteString("\n")
		if line != "" {
			b.WriteString(indent + line)
		}
	}
	return b.String()
}

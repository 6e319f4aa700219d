package edit

import (
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// The parser tells where a node starts but not where it ends, so this file finds the ends.

func isBreak(r rune) bool { return strings.ContainsRune("\n\r\u0085\u2028\u2029", r) }

func isFlow(n *yaml.Node) bool { return n.Style&yaml.FlowStyle != 0 }

// at returns a rune, and 0 outside the text.
func (e *Editor) at(i int) rune {
	if i < 0 || i >= len(e.text) {
		return 0
	}
	return e.text[i]
}

func (e *Editor) line(i int) int {
	line, exact := slices.BinarySearch(e.lines, i)
	if !exact {
		line--
	}
	return line
}

func (e *Editor) lineStart(i int) int { return e.lines[e.line(i)] }

func (e *Editor) nextLine(i int) int {
	if next := e.line(i) + 1; next < len(e.lines) {
		return e.lines[next]
	}
	return len(e.text)
}

// lineEnd is where the line's ending begins.
func (e *Editor) lineEnd(i int) int {
	start, end := e.lineStart(i), e.nextLine(i)
	for end > start && isBreak(e.at(end-1)) {
		end--
	}
	return end
}

func (e *Editor) skipBlanks(i int) int {
	for e.at(i) == ' ' || e.at(i) == '\t' {
		i++
	}
	return i
}

// skipIdle skips space, line endings and comments.
func (e *Editor) skipIdle(i int) int {
	for {
		switch r := e.at(i); {
		case r == '#':
			i = e.nextLine(i)
		case unicode.IsSpace(r):
			i++
		default:
			return i
		}
	}
}

// start includes the node's anchor and tag.
func (e *Editor) start(n *yaml.Node) int {
	if n.Line > len(e.lines) {
		return len(e.text)
	}
	return min(e.lines[n.Line-1]+n.Column-1, len(e.text))
}

// body is where the node starts after its anchor and tag.
func (e *Editor) body(n *yaml.Node) int {
	i := e.start(n)
	for e.at(i) == '&' || e.at(i) == '!' {
		for i < len(e.text) && !unicode.IsSpace(e.at(i)) {
			i++
		}
		i = e.skipIdle(i)
	}
	return i
}

func (e *Editor) end(n *yaml.Node) int {
	switch {
	case n.Kind == yaml.AliasNode:
		return min(e.start(n)+1+len([]rune(n.Value)), len(e.text))
	case n.Kind == yaml.ScalarNode:
		return e.scalarEnd(n)
	case !isFlow(n):
		return e.end(n.Content[len(n.Content)-1])
	}
	i := e.body(n) + 1
	if len(n.Content) > 0 {
		i = e.end(n.Content[len(n.Content)-1])
	}
	if n.Kind == yaml.MappingNode && e.at(e.body(n)) != '{' {
		return i // a single pair in a list, as in [address: a]
	}
	i = e.skipIdle(i)
	if e.at(i) == ',' {
		i = e.skipIdle(i + 1)
	}
	return min(i+1, len(e.text))
}

func (e *Editor) scalarEnd(n *yaml.Node) int {
	i := e.body(n)
	if n.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0 {
		quote := e.at(i)
		for i++; i < len(e.text); i++ {
			if r := e.at(i); r == '\\' && quote == '"' || r == '\'' && quote == r && e.at(i+1) == r {
				i++
			} else if r == quote {
				return i + 1
			}
		}
		return len(e.text)
	}
	if n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 {
		i = e.lineEnd(i)
	}
	// Without quotes there are no escapes: the text has the value's characters, with other space between.
	for _, r := range n.Value {
		if !unicode.IsSpace(r) {
			for unicode.IsSpace(e.at(i)) {
				i++
			}
			i++
		}
	}
	return min(i, len(e.text))
}

// dash is where the "-" of an item of a block list is.
func (e *Editor) dash(item *yaml.Node) int {
	for line := e.line(e.start(item)); line > 0; line-- {
		if i := e.skipBlanks(e.lines[line]); e.at(i) == '-' {
			return i
		}
	}
	return 0
}

// indent is the space that reaches to i.
func (e *Editor) indent(i int) string { return strings.Repeat(" ", i-e.lineStart(i)) }

// leads reports whether only space is before i on its line.
func (e *Editor) leads(i int) bool { return e.skipBlanks(e.lineStart(i)) == i }

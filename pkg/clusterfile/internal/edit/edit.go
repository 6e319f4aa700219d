// Package edit changes lists in YAML text and leaves every other character as it is.
package edit

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

// Editor collects changes to a text. The nodes that it is given must have been read from that text.
type Editor struct {
	text    []rune
	lines   []int // where each starts
	eol     string
	json    bool
	changes []change
	err     error
}

type change struct {
	from, to int
	text     string
}

// New starts an edit of text, in which root is the document to change.
func New(text string, root *tree.Node) *Editor {
	e := &Editor{text: []rune(text), lines: []int{0}, eol: "\n"}
	for i, r := range e.text {
		if isBreak(r) && (r != '\r' || e.at(i+1) != '\n') {
			e.lines = append(e.lines, i+1)
		}
	}
	if ending := string(e.text[e.lineEnd(0):e.nextLine(0)]); ending == "\r\n" || ending == "\r" {
		e.eol = ending
	}
	e.json = isFlow(root.Source) && root.Source.Content[0].Style == yaml.DoubleQuotedStyle
	return e
}

// Result returns the changed text.
func (e *Editor) Result() (string, error) {
	slices.SortStableFunc(e.changes, func(a, b change) int { return cmp.Compare(a.from, b.from) })
	var b strings.Builder
	done := 0
	for _, c := range e.changes {
		b.WriteString(string(e.text[done:max(done, c.from)]))
		b.WriteString(strings.ReplaceAll(c.text, "\n", e.eol))
		done = max(done, c.to)
	}
	b.WriteString(string(e.text[done:]))
	return b.String(), e.err
}

func (e *Editor) splice(from, to int, text string) {
	e.changes = append(e.changes, change{from, to, text})
}

// linesAfter puts whole lines after the one that holds i.
func (e *Editor) linesAfter(i int, lines string) {
	e.splice(e.lineEnd(i), e.lineEnd(i), "\n"+strings.TrimSuffix(lines, "\n"))
}

func (e *Editor) shared(n *tree.Node) bool {
	if n.Shared {
		e.err = errors.New("a value to change comes through an alias")
	}
	return n.Shared
}

// Remove takes items, all of one list, out of it.
func (e *Editor) Remove(items []*tree.Node) {
	list := items[0].Parent
	if e.shared(list) {
		return
	}
	gone := map[*yaml.Node]bool{}
	for _, item := range items {
		gone[item.Source] = true
	}
	if isFlow(list.Source) {
		e.removeFlow(list.Source.Content, gone)
		return
	}
	for _, item := range items {
		// Taking the line ending before the item keeps a file that has no last one that way.
		e.splice(e.lineEnd(max(e.lineStart(e.dash(item.Source))-1, 0)), e.lineEnd(e.end(item.Source)), "")
	}
}

func (e *Editor) removeFlow(items []*yaml.Node, gone map[*yaml.Node]bool) {
	lastKept := len(items) - 1
	for lastKept >= 0 && gone[items[lastKept]] {
		lastKept--
	}
	comma := func(item *yaml.Node) (int, bool) {
		i := e.skipIdle(e.end(item))
		return i, e.at(i) == ','
	}
	if _, trailing := comma(items[len(items)-1]); lastKept >= 0 && !trailing {
		if i, ok := comma(items[lastKept]); ok {
			e.splice(i, i+1, "")
		}
	}
	for index, item := range items {
		if !gone[item] {
			continue
		}
		from, to := e.start(item), e.end(item)
		if i, ok := comma(item); ok && i == e.skipBlanks(to) {
			to = i + 1
		} else if ok {
			e.splice(i, i+1, "")
		}
		after := e.skipBlanks(to)
		switch last := after == e.lineEnd(after) || e.at(after) == '#'; {
		case last && e.leads(from):
			from, to = e.lineEnd(max(e.lineStart(from)-1, 0)), e.lineEnd(after)
		case last || index > lastKept:
			for e.at(from-1) == ' ' {
				from--
			}
		default:
			to = after
		}
		e.splice(from, to, "")
	}
}

// Replace puts words in place of a scalar: as items if it is one, or else as a comma list.
func (e *Editor) Replace(n *tree.Node, words []string) {
	if e.shared(n) {
		return
	}
	from, to := e.body(n.Source), e.end(n.Source)
	switch flow := isFlow(n.Parent.Source); {
	case len(words) == 0:
		e.splice(from, to, "[]")
	case n.Parent.Kind != tree.List || strings.Contains(n.Text, ","):
		e.splice(from, to, e.commaList(words, flow, n.Source))
	case flow:
		e.splice(from, to, e.flowItems(strs(words), ", "))
	default:
		e.splice(from, to, tree.Quote(words[0]))
		if len(words) > 1 {
			e.linesAfter(to, listOf(strs(words[1:])).Block(e.indent(e.dash(n.Source))))
		}
	}
}

func (e *Editor) commaList(words []string, flow bool, old *yaml.Node) string {
	text := strings.Join(words, ", ")
	quoted := old.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0
	if flow || quoted || slices.ContainsFunc(words, func(w string) bool { return tree.Quote(w) != w }) {
		return tree.Str(text).Flow(e.json || quoted)
	}
	return text
}

func strs(words []string) (items []*tree.Node) {
	for _, word := range words {
		items = append(items, tree.Str(word))
	}
	return items
}

func listOf(items []*tree.Node) *tree.Node { return &tree.Node{Kind: tree.List, Kids: items} }

func (e *Editor) flowItems(items []*tree.Node, separator string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = item.Flow(e.json)
	}
	return strings.Join(texts, separator)
}

// Append adds items to the list that keys lead to from the map n, and makes whatever is missing on the
// way. A new key goes after the key called after, if there is one.
func (e *Editor) Append(n *tree.Node, keys []string, items []*tree.Node, after string) {
	for len(keys) > 0 && n.Get(keys[0]) != nil {
		n, keys = n.Get(keys[0]), keys[1:]
	}
	value := listOf(items)
	for _, key := range slices.Backward(keys) {
		value = (&tree.Node{Kind: tree.Map}).Put(key, value)
	}
	switch source := n.Source; {
	case e.shared(n):
	case n.Absent() || !n.Scalar() && len(source.Content) == 0:
		e.fill(n, value)
	case n.Scalar():
		e.extendScalar(n, items)
	case n.Kind == tree.Map:
		last := source.Content[len(source.Content)-1]
		if sibling := n.Get(after); sibling != nil && !sibling.Shared {
			last = sibling.Source
		}
		if end := e.end(last); isFlow(source) {
			text := value.Flow(e.json)
			e.splice(end, end, ", "+text[1:len(text)-1])
		} else {
			e.linesAfter(end, value.Block(e.indent(e.start(source.Content[0]))))
		}
	case isFlow(source):
		e.extendFlow(source.Content[len(source.Content)-1], items)
	default:
		last := source.Content[len(source.Content)-1]
		e.linesAfter(e.end(last), value.Block(e.indent(e.dash(last))))
	}
}

// fill gives a value to a key whose value is empty.
func (e *Editor) fill(n, value *tree.Node) {
	from, to := e.start(n.Source), e.end(n.Source)
	if isFlow(n.Parent.Source) {
		text := value.Flow(e.json)
		if e.at(from-1) == ':' {
			text = " " + text
		}
		e.splice(from, to, text)
		return
	}
	for e.at(from-1) == ' ' {
		from--
	}
	e.splice(from, to, "")
	e.linesAfter(to, value.Block(e.indent(e.start(n.KeySource))+"  "))
}

// extendScalar keeps a comma list one if it can hold the items, and makes it a real list if not.
func (e *Editor) extendScalar(n *tree.Node, items []*tree.Node) {
	var words []string
	for _, item := range append(n.Items(), items...) {
		words = append(words, strings.Fields(item.Text)...)
	}
	if slices.ContainsFunc(items, func(item *tree.Node) bool { return !item.Scalar() }) {
		e.fill(n, listOf(append(n.Items(), items...)))
	} else {
		e.Replace(n, words)
	}
}

func (e *Editor) extendFlow(last *yaml.Node, items []*tree.Node) {
	start, end := e.start(last), e.end(last)
	after, closing := e.skipBlanks(end), ""
	if e.at(after) == ',' {
		after, closing = e.skipBlanks(after+1), ","
	}
	if !e.leads(start) || after != e.lineEnd(after) && e.at(after) != '#' {
		e.splice(end, end, ", "+e.flowItems(items, ", "))
		return
	}
	// The list has one item on each line.
	if closing == "" {
		e.splice(end, end, ",")
	}
	indent := string(e.text[e.lineStart(start):start])
	e.linesAfter(end, indent+e.flowItems(items, ",\n"+indent)+closing)
}

package main

import (
	"flag"
	"regexp"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the generated parts of the manual")

var generatedPart = regexp.MustCompile(`(?s)(<!-- make docs: (\S+) -->\n).*?(<!-- end -->)`)

// keepCurrent compares the marked parts of a page with what the code gives, or with -update writes them.
func keepCurrent(t *testing.T, page string, parts map[string]string) {
	path := checkout + "/docs/" + page
	old := read(t, path)
	current := generatedPart.ReplaceAllStringFunc(old, func(marked string) string {
		match := generatedPart.FindStringSubmatch(marked)
		text, ok := parts[match[2]]
		if !ok {
			t.Errorf("docs/%s has a place for %s, but nothing to put there", page, match[2])
		}
		delete(parts, match[2])
		return match[1] + "\n" + strings.TrimSpace(text) + "\n\n" + match[3]
	})
	for name := range parts {
		t.Errorf("docs/%s needs the lines <!-- make docs: %s --> and <!-- end -->", page, name)
	}
	switch {
	case current == old:
	case *update:
		write(t, path, current)
	default:
		t.Errorf("docs/%s is stale; run: make docs", page)
	}
}

func row(cells ...string) string {
	for i, cell := range cells {
		cells[i] = strings.ReplaceAll(cell, "|", `\|`)
	}
	return "| " + strings.Join(cells, " | ") + " |\n"
}

func header(titles ...string) string {
	return row(titles...) + strings.Repeat("|---", len(titles)) + "|\n"
}

func code(text string) string {
	if text == "" {
		return ""
	}
	return "`" + text + "`"
}

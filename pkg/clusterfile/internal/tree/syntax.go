package tree

import (
	"errors"
	"io"
	"regexp"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	templateAdvice = "Go templates ({{ ... }}) are not rendered; write the values into the file"
	oddSpaces      = "\u00a0\u3000"
)

var (
	yamlError  = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)
	idleTabs   = regexp.MustCompile(`(?m)^[ \t]*\t[ \t]*(#|\r?$)`)
	gluedValue = regexp.MustCompile(`^ *[A-Za-z]+:[^\s/]`)
	bareEntry  = regexp.MustCompile(`^ *- +[^\s#]*[^\s#:]\s*(#.*)?$`)
	indentTabs = regexp.MustCompile(`^ *(- *)?\t\s*[^\s#]`)
)

// parse returns the text's documents, or reports why it is not YAML.
func parse(text string, r *Report) []*yaml.Node {
	if countEntries(text) > MaxEntries {
		r.Fault(nil, "the file has more than 250,000 entries; use ranges for hosts that share settings")
		return nil
	}
	docs, err := documents(text)
	if err != nil && idleTabs.MatchString(text) {
		// The parser trips over tabs on lines that hold nothing.
		text = idleTabs.ReplaceAllStringFunc(text, func(s string) string { return strings.ReplaceAll(s, "\t", " ") })
		docs, err = documents(text)
	}
	if err != nil {
		explain(text, err, r)
	}
	return docs
}

// countEntries bounds the parser's memory beforehand: it builds a whole document before we see any of it.
func countEntries(text string) int {
	count := 0
	for i := range len(text) {
		switch text[i] {
		case ',', '[', '{', '?':
			count++
		case ':', '-':
			if i+1 == len(text) || text[i+1] <= ' ' || text[i+1] > '~' {
				count++
			}
		}
	}
	return count
}

func documents(text string) ([]*yaml.Node, error) {
	var docs []*yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF):
			return docs, nil
		case err != nil:
			return nil, err
		}
		docs = append(docs, doc.Content...)
	}
}

func splitError(err error) (line int, problem string) {
	m := yamlError.FindStringSubmatch(err.Error())
	if m == nil {
		return 1, err.Error()
	}
	line, _ = strconv.Atoi(m[1])
	return max(line, 1), m[2]
}

// explain never quotes the file, since the broken line may hold a password.
func explain(text string, err error, r *Report) {
	line, problem := splitError(err)
	if strings.Contains(problem, "max depth") {
		r.Fault(&Node{Line: line}, tooDeep, MaxDepth)
		return
	}
	var source, above string
	if len(text) < 256<<10 {
		// The parser names where the enclosing block began. The shortest start of the file that
		// fails in the same way ends at the line to fix.
		lines := strings.SplitAfter(text, "\n")
		line = min(line, len(lines))
		line += sort.Search(len(lines)-line, func(i int) bool {
			_, shorter := documents(strings.Join(lines[:line+i], ""))
			return shorter != nil && shorter.Error() == err.Error()
		})
		source = lines[line-1]
		// A line that is no key and value runs on into the next, and it is there that the parser stumbles.
		if strings.Contains(problem, "mapping values") && line > 1 {
			above = strings.TrimRight(lines[line-2], "\r\n")
		}
	}
	if strings.Contains(problem, "tab char") || strings.Contains(problem, "cannot start") || indentTabs.MatchString(source) {
		number, before := 0, len(r.Faults)
		for l := range strings.Lines(text) {
			number++
			if indentTabs.MatchString(l) {
				r.Fault(&Node{Line: number}, "this line is indented with a tab; use spaces")
			}
		}
		if len(r.Faults) > before {
			return
		}
	}
	advice := "check the indentation, and put quotes round a value that has [ ] { } # or \": \" in it"
	switch {
	case strings.Contains(source, "{{"):
		advice = templateAdvice
	case strings.HasPrefix(strings.TrimSpace(source), "```"):
		advice = "remove the ``` lines that were copied with the text"
	case strings.ContainsAny(text, oddSpaces):
		// The parser often stumbles only on a later line.
		first := 1 + strings.Count(text[:strings.IndexAny(text, oddSpaces)], "\n")
		advice = "line " + strconv.Itoa(first) + " has a no-break or wide space, so use ordinary ones; also " + advice
	case gluedValue.MatchString(above):
		line, problem, advice = line-1, "a space must follow the colon", "add one"
	case bareEntry.MatchString(above):
		advice = "an entry with fields starts with one too, as in \"- address: HOST\"; else " + advice
	case strings.Contains(problem, "anchor"):
		problem, advice = "an alias (*) has no anchor (&)", "put quotes round a value that starts with *"
	case strings.Contains(problem, "cannot start"):
		advice = "put quotes round a value that starts with @, % or `"
	case strings.Contains(problem, "control char"):
		advice = "remove them"
	}
	r.Fault(&Node{Line: line}, "not valid YAML: %s; %s", Clip(problem), advice)
}

package main

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const (
	checkout = "../.."
	// The smallest file, in two parts, so that a fragment of the docs can go between them.
	fileHead     = "apiVersion: installer/v1\nkind: Cluster\nmetadata: {name: prod}\n"
	requiredSpec = "  kubernetes: v1.37.2\n  masters: [192.0.2.11]\n"
)

var (
	fenced  = regexp.MustCompile("(?s)```(\\w*)\n(.*?)```")
	link    = regexp.MustCompile(`\]\(([^)#\s]*)(?:#([^)\s]+))?\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.*)$`)
)

func pages() []string {
	below, _ := filepath.Glob(checkout + "/docs/*.md") // The pattern is well formed.
	return append(below, checkout+"/README.md")
}

// eachBlock runs a test for every code block of a language in the manual.
func eachBlock(t *testing.T, language string, test func(t *testing.T, block string)) {
	found := false
	for _, page := range pages() {
		for _, block := range fenced.FindAllStringSubmatch(read(t, page), -1) {
			if block[1] == language {
				found = true
				t.Run(filepath.Base(page), func(t *testing.T) { test(t, block[2]) })
			}
		}
	}
	if !found {
		t.Errorf("the manual has no block of %s", language)
	}
}

// completed makes a whole file of a spec, or of kubeadm's documents.
func completed(fragment string) string {
	switch {
	case strings.HasPrefix(fragment, "---\n"):
		return fileHead + "spec:\n" + requiredSpec + fragment
	case !strings.HasPrefix(fragment, "spec:\n"):
		return fragment
	}
	for field := range strings.Lines(requiredSpec) {
		if key, _, _ := strings.Cut(field, ":"); !strings.Contains(fragment, "\n"+key+":") {
			fragment = strings.Replace(fragment, "spec:\n", "spec:\n"+field, 1)
		}
	}
	return fileHead + fragment
}

func TestTheExampleAndEveryClusterfileAndFragmentInTheManualAreValid(t *testing.T) {
	expect(t, "validate -f "+checkout+"/Clusterfile.example", "", 0, "is valid")
	examples, _ := filepath.Glob(checkout + "/examples/*/Clusterfile") // The pattern is well formed.
	if len(examples) == 0 {
		t.Error("there are no examples")
	}
	for _, path := range examples {
		expect(t, "validate -f "+path, "", 0, "is valid")
	}
	// YAML that is no part of a Clusterfile starts with its file's name.
	other := regexp.MustCompile(`^# \S+\.yaml\n`)
	eachBlock(t, "yaml", func(t *testing.T, block string) {
		if !other.MatchString(block) {
			expect(t, "validate -f -", completed(block), 0, "is valid")
		}
	})
}

func TestEveryCommandLineInTheManualParses(t *testing.T) {
	eachBlock(t, "sh", func(t *testing.T, block string) {
		for _, line := range invocation.FindAllStringSubmatch(strings.ReplaceAll(block, "\\\n", ""), -1) {
			if _, err := parseOnly(line[1]); err != nil {
				t.Errorf("%s: %v", line[0], err)
			}
		}
	})
}

// anchor is GitHub's name for a heading.
func anchor(title string) string {
	return strings.ReplaceAll(regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(title), ""), " ", "-")
}

func TestEveryRelativeLinkInTheManualLeadsSomewhere(t *testing.T) {
	prose := func(page string) string { return fenced.ReplaceAllString(read(t, page), "") }
	anchors := map[string]bool{}
	for _, page := range pages() {
		for _, title := range heading.FindAllStringSubmatch(prose(page), -1) {
			anchors[filepath.Clean(page)+"#"+anchor(title[1])] = true
		}
	}
	for _, page := range pages() {
		for _, to := range link.FindAllStringSubmatch(prose(page), -1) {
			if strings.Contains(to[1], "://") {
				continue
			}
			target := filepath.Join(filepath.Dir(page), cmp.Or(to[1], filepath.Base(page)))
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if to[2] != "" && !anchors[target+"#"+to[2]] {
				t.Errorf("%s: %s has no heading #%s", page, target, to[2])
			}
		}
	}
}

func TestTheReadmeLinksEveryPage(t *testing.T) {
	readme := read(t, checkout+"/README.md")
	for _, page := range pages() {
		if name := strings.TrimPrefix(page, checkout+"/"); name != "README.md" && !strings.Contains(readme, "]("+name+")") {
			t.Errorf("README.md does not link %s", name)
		}
	}
}

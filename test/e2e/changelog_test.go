package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// upgradeStep is one of the changelog's steps for a user of the previous release, known by its first words.
type upgradeStep struct {
	title string
	take  func(lab)
}

var changelogStep = regexp.MustCompile(`(?m)^\d+\. \*\*(.*)`)

// followChangelog takes the steps, and fails unless they are the changelog's, in its order.
func (l lab) followChangelog(steps ...upgradeStep) {
	l.t.Helper()
	changelog, err := os.ReadFile(filepath.Join(repository(), "CHANGELOG.md"))
	l.ok(err)
	listed := changelogStep.FindAllStringSubmatch(string(changelog), -1)
	if len(listed) != len(steps) {
		l.failf("the changelog has %d steps, and the scenario %d", len(listed), len(steps))
	}
	for i, step := range steps {
		if !strings.HasPrefix(listed[i][1], step.title) {
			l.failf("step %d is %q in the changelog, and %q in the scenario", i+1, listed[i][1], step.title)
		}
	}
	for _, step := range steps {
		l.step(step.title, step.take)
	}
}

// notInTheFile is for a step that applies only to a Clusterfile with this text.
func notInTheFile(text string) func(lab) {
	return func(l lab) {
		if strings.Contains(l.read("Clusterfile"), text) {
			l.failf("the Clusterfile has %q, so this step must be taken", text)
		}
	}
}

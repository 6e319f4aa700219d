package chaos

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/installer/installer/test/internal/process"
)

// Rule is one of the installer's safety rules, as an edit that takes it out and a round that then breaks an invariant.
type Rule struct {
	Round                     Round
	name, file, with, without string
}

func rules() []Rule {
	first := firstShape()
	first.Version, first.Workers = releases()[len(releases())-1], []Host{"n1", "s1"}
	smaller := first
	smaller.Workers = []Host{"n1"}
	round := func(name, command string, after Shape, f Fault) Round {
		return Round{Number: 1, Before: first, After: after, Operation: Operation{name, command}, Faults: []Fault{f}}
	}
	return []Rule{
		{
			round("reboot", "reboot --yes --hosts m1", first, Fault{Kind: powerCut, Host: "m2", At: -50, For: 60}),
			"quorum", "runtime/internal/quorum/quorum.go", "others.largestGroup() < min(voters/2+1, len(others.Voters()))", "others.largestGroup() < voters*0",
		},
		{
			round("status", status, first, Fault{Kind: partition, Host: "n1", Peer: "s1", At: -1, For: 20}),
			"health", "runtime/internal/health/health.go", "(*round).podPaths, (*round).podLinks,", "",
		},
		{
			round("delete", "delete --yes --nodes s1", smaller, Fault{Kind: linkToCopy, Host: "s1", Target: "/etc/crictl.yaml", At: -1}),
			"links", "templates/scripts/wipe.sh", `then rm -f "$path" `, `then rm -f "$(readlink -m "$path")" "$path" `,
		},
	}
}

// FindRule gives the rule of that name.
func FindRule(name string) (Rule, error) {
	var names []string
	for _, r := range rules() {
		if r.name == name {
			return r, nil
		}
		names = append(names, r.name)
	}
	return Rule{}, fmt.Errorf("there is no rule %q: choose from %s", name, strings.Join(names, ", "))
}

// edited gives the rule's file without it.
func (r Rule) edited(repository string) ([]byte, error) {
	source, err := os.ReadFile(filepath.Join(repository, r.file))
	if err == nil && strings.Count(string(source), r.with) != 1 {
		err = fmt.Errorf("the rule %s is no longer found once in %s", r.name, r.file)
	}
	return []byte(strings.Replace(string(source), r.with, r.without, 1)), err
}

// BuildWithout builds an installer that lacks the rule into dir, and leaves the source as it is. bin is the repository's.
func BuildWithout(ctx context.Context, name, bin, dir string) (installer string, err error) {
	rule, err := FindRule(name)
	if err != nil {
		return "", err
	}
	repository, installer := filepath.Dir(bin), filepath.Join(dir, "installer")
	copyPath, overlayPath := filepath.Join(dir, filepath.Base(rule.file)), filepath.Join(dir, "overlay.json")
	edited, editErr := rule.edited(repository)
	overlay, overlayErr := json.Marshal(map[string]map[string]string{"Replace": {filepath.Join(repository, rule.file): copyPath}})
	err = errors.Join(editErr, overlayErr, os.WriteFile(copyPath, edited, 0o600), os.WriteFile(overlayPath, overlay, 0o600),
		os.Symlink(filepath.Join(bin, "installer-vip"), installer+"-vip"))
	if err != nil {
		return "", err
	}
	return installer, process.Run(ctx, "go", "-C", repository, "build", "-overlay", overlayPath, "-ldflags=-s -w", "-o", installer, "./cmd/installer")
}

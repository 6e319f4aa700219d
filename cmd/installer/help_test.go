package main

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mattn/go-runewidth"
	"github.com/spf13/cobra"
)

func newRoot() *cobra.Command { return (&app{}).root() }

// tree gives a command and all below it, parents first.
func tree(command *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{command}
	for _, below := range command.Commands() {
		all = append(all, tree(below)...)
	}
	return all
}

// listed leaves help and the hidden commands out of the tree.
func listed(command *cobra.Command) []*cobra.Command {
	return slices.DeleteFunc(tree(command), func(c *cobra.Command) bool { return !c.IsAvailableCommand() })
}

// invocation finds the installer's own words in a line of shell.
var invocation = regexp.MustCompile(`(?m)(?:^\s*|\()installer( [^#>|)\n]*)`)

// parseOnly judges a command line without running it, since examples name hosts that are not ours.
func parseOnly(words string) (*cobra.Command, error) {
	command, rest, err := newRoot().Find(strings.Fields(words))
	if err != nil {
		return nil, err
	}
	command.InitDefaultHelpFlag()
	if err := command.ParseFlags(rest); err != nil {
		return nil, err
	}
	if err := command.ValidateArgs(command.Flags().Args()); err != nil {
		return nil, err
	}
	if command.PreRunE != nil {
		if err := command.PreRunE(command, nil); err != nil {
			return nil, err
		}
	}
	return command, nil
}

func TestEveryCommandsHelpFitsEightyColumnsAndHasExamplesThatParse(t *testing.T) {
	seen := map[string]bool{}
	for _, command := range tree(newRoot()) {
		path := command.CommandPath()
		if seen[path] {
			t.Errorf("%s is listed twice", path)
		}
		seen[path] = true
		help := expect(t, strings.TrimPrefix(path, "installer")+" --help", "", 0, "Examples:\n"+command.Example)
		for line := range strings.SplitSeq(help, "\n") {
			if runewidth.StringWidth(line) > 80 {
				t.Errorf("%s: too wide: %s", path, line)
			}
		}
		own := false
		for _, example := range invocation.FindAllStringSubmatch(command.Example, -1) {
			shown, err := parseOnly(example[1])
			if err != nil {
				t.Fatalf("%s: %v", example[0], err)
			}
			own = own || strings.HasPrefix(shown.CommandPath(), path)
		}
		if !own {
			t.Errorf("%s has no example of itself", path)
		}
	}
}

func TestEveryListedCommandHasAManPageWithItsExample(t *testing.T) {
	sandbox(t)
	expect(t, "man nowhere", "", exitFailed, "check the path")
	expect(t, "man .", "", 0, "")
	for _, command := range listed(newRoot()) {
		page := read(t, strings.ReplaceAll(command.CommandPath(), " ", "-")+".1")
		// The texts pass through Markdown, which would drop what it takes for markup.
		plain := strings.NewReplacer("\n.PP\n", "\n", `\&`, "", `\-`, "-", `\\`, `\`).Replace(page)
		if !strings.Contains(plain, command.Example) || !strings.Contains(plain, command.Short) || !strings.Contains(plain, command.Long) {
			t.Errorf("%s has the page:\n%s", command.CommandPath(), page)
		}
	}
}

func TestEachShellGetsItsScriptAndTheScriptGetsAnswers(t *testing.T) {
	for line, want := range map[string]string{
		"completion bash":       "complete -o default",
		"completion zsh":        "#compdef installer",
		"completion fish":       "complete -c installer",
		"completion powershell": "Register-ArgumentCompleter",
		"__complete certs re":   "renew",
		"__complete help re":    "restore",
		"__complete apply --dr": "--dry-run",
	} {
		expect(t, line, "", 0, want)
	}
}

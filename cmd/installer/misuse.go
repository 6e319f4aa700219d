package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// misuse adds to a fault in the command line what a right one looks like.
func misuse(command *cobra.Command, err error) error {
	var example string
	if advised := strings.Contains(err.Error(), "\n"); !advised && !command.HasSubCommands() {
		first, _, _ := strings.Cut(command.Example, "\n")
		example = "\n  for example:\n  " + first
	}
	return usage("%w%s\n  see: %s --help", err, example, command.CommandPath())
}

// arguments demands exactly the arguments named. The last may end in "...", to stand for one or more.
func arguments(names ...string) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return fmt.Errorf("%s needs %s", command.Name(), strings.TrimSuffix(strings.Join(names[len(args):], " and "), "..."))
		case len(args) == len(names):
			return nil
		case len(names) == 0:
			return fmt.Errorf("%s takes only flags, not %q%s", command.Name(), args[0], strayWord(command))
		case strings.HasSuffix(names[len(names)-1], "..."):
			return nil
		}
		return fmt.Errorf("%s takes only %s, not also %q", command.Name(), strings.Join(names, " and "), args[len(names)])
	}
}

// strayWord explains the usual ways in which a word comes loose from its flag.
func strayWord(command *cobra.Command) (advice string) {
	for _, name := range []string{"masters", "nodes", "hosts"} {
		lists, _ := command.Flags().GetStringArray(name) // A command without the flag has no lists.
		for _, list := range lists {
			switch {
			case strings.HasPrefix(list, "-"):
				return "\n  --" + name + " has no value; is a variable of the shell empty?"
			case list == name[1:]:
				return "\n  write --" + name + " with two dashes"
			}
			advice = "\n  join hosts with commas and no spaces: 192.0.2.11,192.0.2.12"
		}
	}
	return advice
}

// meantOut advises those who take -o for --out.
func meantOut(command *cobra.Command) string {
	if command.Flags().Lookup("out") == nil {
		return ""
	}
	return "\n  to say where to write, use --out"
}

// parent makes a command that only holds others show its help, and refuse a word that names none of them.
// Left to itself, cobra does that only for the root.
func parent(command *cobra.Command) *cobra.Command {
	command.Args = func(command *cobra.Command, args []string) error {
		if len(args) > 0 {
			return unknownCommand(command, args[0])
		}
		return nil
	}
	command.RunE = func(command *cobra.Command, _ []string) error { return command.Help() }
	command.DisableFlagsInUseLine = true
	return command
}

func unknownCommand(under *cobra.Command, word string) error {
	const edit = "set spec.kubernetes in the Clusterfile, then run: installer apply"
	advice := map[string]string{
		"upgrade": edit, "update": edit, "plan": "run: installer apply --dry-run", "diff": "run: installer apply --dry-run",
		"info": "run: installer status", "ssh": "run: installer exec", "rm": "run: installer delete",
	}[word]
	if advice == "" || under.HasParent() {
		return fmt.Errorf("%s has no command %q%s", under.Name(), word, suggest(under, word, under.CommandPath()+" "))
	}
	return fmt.Errorf("%s has no command %q\n  %s", under.Name(), word, advice)
}

// explainFlag rewords the parser's errors.
func explainFlag(command *cobra.Command, err error) error {
	// The flags of a misspelt command are unknown too, but that is not the mistake.
	if command.HasSubCommands() && command.Flags().NArg() > 0 {
		return unknownCommand(command, command.Flags().Arg(0))
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		return fmt.Errorf("%w%s", err, nearFlag(command, cmp.Or(unknown.GetSpecifiedShortnames(), unknown.GetSpecifiedName())))
	}
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		wanted := map[string]string{
			"duration": "a time with its unit, such as 90s or 5m", "int": "a whole number", "uint16": "a number up to 65535", "bool": "true or false",
		}[invalid.GetFlag().Value.Type()]
		if wanted != "" {
			return fmt.Errorf("--%s takes %s, not %q", invalid.GetFlag().Name, wanted, invalid.GetValue())
		}
	}
	return err
}

func nearFlag(command *cobra.Command, name string) string {
	switch {
	case name == "o":
		return meantOut(command)
	case len(name) < 3:
		return ""
	case name == "version" && !command.HasParent():
		return suggest(command, name, "installer ")
	}
	// cobra measures the distance only to commands, so each flag poses as one.
	var flags cobra.Command
	otherWords := map[string][]string{"nodes": {"workers"}, "kubernetes": {"version"}}
	command.Flags().VisitAll(func(f *pflag.Flag) {
		flags.AddCommand(&cobra.Command{Use: f.Name, SuggestFor: otherWords[f.Name], Hidden: f.Hidden, RunE: command.RunE})
	})
	return suggest(&flags, name, "--")
}

func suggest(among *cobra.Command, word, prefix string) string {
	// The nearest alone, since at a distance of two most short words are alike.
	for distance := 1; distance <= 2; distance++ {
		among.SuggestionsMinimumDistance = distance
		if near := among.SuggestionsFor(word); len(near) > 0 && word != "" {
			return "\n  did you mean " + prefix + strings.Join(near, " or "+prefix) + "?"
		}
	}
	return ""
}

// require refuses a command line with none of these flags. cobra's own groups do that in words that few can follow.
func require(command *cobra.Command, names ...string) {
	checkGiven(command, names, func(given []string) error {
		if len(given) == 0 {
			return fmt.Errorf("%s needs --%s", command.Name(), strings.Join(names, " or --"))
		}
		return nil
	})
}

// exclude refuses a command line with more than one of these flags.
func exclude(command *cobra.Command, names ...string) {
	checkGiven(command, names, func(given []string) error {
		if len(given) > 1 {
			return fmt.Errorf("give only one of --%s", strings.Join(given, " and --"))
		}
		return nil
	})
}

func checkGiven(command *cobra.Command, names []string, check func(given []string) error) {
	earlier := command.PreRunE
	command.PreRunE = func(command *cobra.Command, args []string) error {
		given := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !command.Flags().Changed(name) })
		if err := check(given); err != nil {
			return misuse(command, err)
		}
		if earlier == nil {
			return nil
		}
		return earlier(command, args)
	}
}

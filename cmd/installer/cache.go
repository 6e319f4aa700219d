package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/installer/installer/runtime"
)

func cacheCommand(a *app) *cobra.Command {
	command := parent(&cobra.Command{
		Use:     "cache",
		Short:   "List and prune this machine's downloads",
		Example: "  installer cache list",
	})
	command.AddCommand(cacheListCommand(a), cachePruneCommand(a))
	return command
}

// someday is a time before which everything was last used, whatever the clock has done.
func someday() time.Time { return time.Now().AddDate(100, 0, 0) }

func cacheListCommand(a *app) *cobra.Command {
	command := &cobra.Command{
		Use:     "list",
		Short:   "List the programs and images in the download cache",
		Example: "  installer cache list",
		Args:    arguments(),
		RunE: func(*cobra.Command, []string) error {
			held, err := runtime.PruneCache(someday(), runtime.Options{DryRun: true})
			if err != nil {
				return err
			}
			return result(a, held, func(w io.Writer) {
				fmt.Fprintf(w, "%s%s holds %s.\n", cacheTable(held), held.Dir, megabytes(held.Size))
			})
		},
	}
	a.outputFlag(command)
	return command
}

func cachePruneCommand(a *app) *cobra.Command {
	command := &cobra.Command{
		Use:   "prune",
		Short: "Remove the downloads that no run has used lately",
		Long: `Remove programs and images that no run has used for --days, and what unfinished
downloads have left. It asks first. No cluster needs the cache, but whatever a
later run lacks is downloaded again.`,
		Example: "  installer cache prune --dry-run\n  installer cache prune --all --yes",
		Args:    arguments(),
	}
	a.outputFlag(command)
	a.dryRunFlag(command)
	days := command.Flags().Int("days", 30, "keep what was used within this `number` of days")
	all := command.Flags().Bool("all", false, "keep nothing")
	command.Flags().BoolVarP(&a.yes, "yes", "y", false, "remove without asking")
	exclude(command, "days", "all")
	command.RunE = func(*cobra.Command, []string) error {
		if *days < 1 || *days > maxWarnDays {
			return usage("--days must be from 1 to %d; to keep nothing, use --all", maxWarnDays)
		}
		since := time.Now().AddDate(0, 0, -*days)
		if *all {
			since = someday()
		}
		return pruneCache(a, since)
	}
	return command
}

func pruneCache(a *app, since time.Time) error {
	unused, err := runtime.PruneCache(since, runtime.Options{DryRun: true})
	if err != nil {
		return err
	}
	text := cacheTable(unused) + "This would free " + megabytes(unused.Size) + " in " + unused.Dir + ".\n"
	switch {
	case len(unused.Entries) == 0:
		text = "Nothing to remove.\n"
	case a.dryRun:
	case !a.yes && !a.interactive():
		return exit{exitRefused, errors.New("it removes downloads, and there is no terminal to ask on\n  to see which, add --dry-run; to go on, add --yes")}
	case !a.yes && !agreed(a, text):
		return exit{exitRefused, errors.New("the removal was not confirmed")}
	default:
		if unused, err = runtime.PruneCache(since, runtime.Options{}); err != nil {
			return err
		}
		text = "Freed " + megabytes(unused.Size) + " in " + unused.Dir + ".\n"
	}
	return result(a, unused, func(w io.Writer) { fmt.Fprint(w, text) })
}

func agreed(a *app, proposal string) bool {
	a.options() // A question pauses the progress view, which this starts.
	answer, err := a.ask(proposal + "Go on? [y/N] ")
	return err == nil && (strings.EqualFold(answer, "y") || strings.EqualFold(answer, "yes"))
}

func cacheTable(c *runtime.Cache) string {
	if len(c.Entries) == 0 {
		return ""
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "KIND\tARCH\tSIZE\tLAST USED\tNAME")
	for _, e := range c.Entries {
		// Names are remembered for each mirror.
		if slices.ContainsFunc(c.Entries, func(o runtime.CacheEntry) bool { return o.Name == e.Name && o.Source != e.Source }) {
			e.Name += " from " + e.Source
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", e.Kind, cmp.Or(e.Arch, "-"), megabytes(e.Size), e.LastUsed.Format(time.DateOnly), e.Name)
	}
	table.Flush()
	return text.String() + "\n"
}

func megabytes(size int64) string { return fmt.Sprintf("%.1f MB", float64(size)/1e6) }

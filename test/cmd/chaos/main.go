// Command chaos takes a lab cluster through random operations under random faults, and checks invariants.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/installer/installer/test/internal/chaos"
	"github.com/installer/installer/test/internal/lab"
)

var errViolated = errors.New("an invariant was violated")

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := command().ExecuteContext(ctx)
	stop()
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, "chaos:", err)
	if errors.Is(err, errViolated) {
		os.Exit(1)
	}
	os.Exit(2)
}

type options struct {
	seed                 uint64
	minutes, first, last int
	schedule, without    string
	keep, list           bool
}

func command() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use: "chaos", SilenceErrors: true, SilenceUsage: true, Args: cobra.NoArgs,
		Long: "Run random operations under random faults, replacing any lab that is up.\nIt exits 1 on a violation, and 2 if it cannot go on.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if ends := o.schedule != "" || o.last > 0; ends && !cmd.Flags().Changed("minutes") {
				o.minutes = 0
			}
			return run(cmd.Context(), o)
		},
	}
	flags := cmd.Flags()
	flags.Uint64Var(&o.seed, "seed", 0, "the seed of the schedule; 0 draws one")
	flags.IntVar(&o.minutes, "minutes", 30, "begin no round after this time; 0 is no limit, and the default for a schedule with an end")
	flags.IntVar(&o.first, "first", 1, "the round to begin with")
	flags.IntVar(&o.last, "last", 0, "the round to end with")
	flags.StringVar(&o.schedule, "schedule", "", "replay this file in the place of a seed")
	flags.BoolVar(&o.keep, "keep", false, "stop at the first violation, and leave the lab up")
	flags.BoolVar(&o.list, "list", false, "only print the schedule, up to --last")
	flags.StringVar(&o.without, "without", "", "take this safety rule out of the installer, and play the round that must then fail: quorum, health or links")
	cmd.MarkFlagsMutuallyExclusive("seed", "schedule", "without")
	return cmd
}

func (o options) rounds() (name string, rounds iter.Seq[chaos.Round], err error) {
	if o.without != "" {
		rule, err := chaos.FindRule(o.without)
		return "without-" + o.without, slices.Values([]chaos.Round{rule.Round}), err
	}
	if o.schedule == "" {
		if o.seed == 0 {
			o.seed = 1 + rand.Uint64N(1_000_000)
		}
		return fmt.Sprint("seed-", o.seed), chaos.Draw(o.seed), nil
	}
	file, err := os.Open(o.schedule)
	if err != nil {
		return "", nil, err
	}
	defer file.Close()
	saved, err := chaos.ReadSchedule(file)
	return "replay", slices.Values(saved), err
}

func run(ctx context.Context, o options) error {
	name, rounds, err := o.rounds()
	if err != nil {
		return err
	}
	rounds = chaos.Between(rounds, o.first, o.last)
	if o.list {
		if o.last == 0 && o.schedule+o.without == "" {
			return errors.New("a seed's schedule has no end: add --last")
		}
		for r := range rounds {
			fmt.Println(r)
		}
		return nil
	}
	self, selfErr := os.Executable()
	state, stateErr := lab.StateDir()
	cache, cacheErr := lab.CacheDir()
	dir := filepath.Join(cache, "chaos", name+time.Now().UTC().Format("-20060102T150405Z"))
	if err := errors.Join(selfErr, stateErr, cacheErr, os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(dir, "journal"))
	if err != nil {
		return err
	}
	defer log.Close()
	out, bin := io.MultiWriter(os.Stdout, log), filepath.Dir(self)
	fmt.Fprintf(out, "chaos: %s; the logs are in %s\n", name, dir)
	installer := filepath.Join(bin, "installer")
	if o.without != "" {
		if installer, err = chaos.BuildWithout(ctx, o.without, bin, dir); err != nil {
			return err
		}
	}
	counts, err := chaos.Run(ctx, chaos.Options{
		Site: lab.Site{Dir: state}, Lab: filepath.Join(bin, "lab"), Installer: installer, Dir: dir,
		Rounds: rounds, Length: time.Duration(o.minutes) * time.Minute, Keep: o.keep, Out: out,
	})
	fmt.Fprint(out, counts)
	if counts.Violated() {
		err = errors.Join(err, errViolated)
	}
	return err
}

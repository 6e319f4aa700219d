package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/installer/installer/internal/state"
	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/pkg/progress"
	"github.com/installer/installer/pkg/remote"
	"github.com/installer/installer/runtime"
)

// sourceLimit is a little past the largest Clusterfile, so that the parser sees enough to refuse it by name.
const sourceLimit = 4<<20 + 1

// The values of --output.
const (
	formatText       = "text"
	formatJSON       = "json"
	formatPrometheus = "prometheus"
)

// app is one run of the program: its streams, the flags that commands share, and what it has opened.
type app struct {
	// ctx ends with the first signal.
	ctx context.Context

	stdin          io.Reader
	stdout, stderr io.Writer

	path, output, logFormat string
	bundle, tracePath       string
	verbose, dryRun, yes    bool
	concurrency             int
	wait                    time.Duration

	// started tells an error of the command from one in its command line.
	started   bool
	view      *progress.View
	log       *logrus.Logger
	logFile   *state.Log
	traceFile *os.File
	// clusterID is known once an operation has reached the cluster.
	clusterID string
	document  document
}

func (a *app) globalFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.StringVarP(&a.path, "file", "f", "Clusterfile", "the Clusterfile's `path`; - is standard input")
	flags.BoolVarP(&a.verbose, "verbose", "v", false, "log every step and command")
	flags.StringVar(&a.logFormat, "log-format", "text", "log `format`: text or json")
	flags.StringVar(&a.tracePath, "trace", "", "write a timeline for Perfetto to this `file`")
	flags.IntVar(&a.concurrency, "concurrency", runtime.DefaultConcurrency, "`number` of hosts to work on at once")
	root.SetGlobalNormalizationFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(nativeFlag(name))
	})
}

func (a *app) outputFlag(command *cobra.Command) {
	command.Flags().StringVarP(&a.output, "output", "o", "text", "the result's `format`: text or json")
}

func (a *app) dryRunFlag(command *cobra.Command) {
	command.Flags().BoolVar(&a.dryRun, "dry-run", false, "only show what would be done")
}

// changeFlags are those of every command that plans.
func (a *app) changeFlags(command *cobra.Command) {
	a.bundleFlag(command)
	a.outputFlag(command)
	a.dryRunFlag(command)
	command.Flags().BoolVarP(&a.yes, "yes", "y", false, "remove and restart without asking")
}

func (a *app) waitFlag(command *cobra.Command) {
	command.Flags().DurationVar(&a.wait, "wait", time.Minute, "time for a new host to finish booting")
}

func (a *app) checkFlags(command *cobra.Command) error {
	formats := []string{formatText, formatJSON}
	switch {
	case !slices.Contains(formats, a.output) && hasMetrics(command) && a.output != formatPrometheus:
		return usage("--output is text, json or prometheus, not %q", a.output)
	case !slices.Contains(formats, a.output) && !hasMetrics(command):
		return usage("--output is text or json, not %q%s", a.output, meantOut(command))
	case !slices.Contains(formats, a.logFormat):
		return usage("--log-format is text or json, not %q", a.logFormat)
	case a.concurrency < 1:
		return usage("--concurrency must be 1 or more")
	}
	return a.openTrace()
}

// source reads the Clusterfile's bytes.
func (a *app) source() ([]byte, error) {
	reader := a.stdin
	if a.path != "-" {
		file, err := os.Open(a.path)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, usage("%s does not exist\n  name a file with -f, or write one with: installer init", a.path)
		} else if err != nil {
			return nil, unreadable(err)
		}
		defer file.Close()
		reader = file
	}
	data, err := io.ReadAll(io.LimitReader(reader, sourceLimit))
	if err != nil {
		return nil, unreadable(err)
	}
	return data, nil
}

func unreadable(err error) error {
	return usage("%w\n  name a Clusterfile that you can read with -f", err)
}

// origin names the file in messages, and gives the folder that its relative paths start at.
func (a *app) origin() (name, dir string, err error) {
	name = a.path
	if name == "-" {
		name = "standard input"
	}
	dir, err = filepath.Abs(filepath.Dir(a.path))
	return name, dir, err
}

func (a *app) parse(source []byte) (*clusterfile.Cluster, error) {
	name, dir, err := a.origin()
	if err != nil {
		return nil, err
	}
	return interruptible(a.ctx, func() (*clusterfile.Cluster, error) { return clusterfile.Parse(bytes.NewReader(source), name, dir) })
}

// load reads the Clusterfile and prints its warnings.
func (a *app) load() (*clusterfile.Cluster, error) {
	source, err := interruptible(a.ctx, a.source)
	if err != nil {
		return nil, err
	}
	file, err := a.parse(source)
	if err == nil {
		a.warn(file.Warnings...)
		a.document.know(file)
	}
	return file, err
}

func (a *app) warn(warnings ...string) {
	for _, warning := range warnings {
		if a.logFormat == "json" {
			a.logger().Warn(warning)
		} else {
			fmt.Fprintln(a.stderr, a.headed(yellow, "warning:", " "+remote.Clean(warning)))
		}
	}
}

// options starts the progress view and gives the runtime what it needs from the terminal.
func (a *app) options() runtime.Options {
	screen := a.stderr
	if a.logFormat == "json" {
		screen = io.Discard
	}
	a.view = progress.New(screen, progress.Options{
		Live: isTerminal(screen) && os.Getenv("TERM") != "dumb", Color: colorful(screen), Size: func() (int, int) { return size(screen) },
	})
	o := runtime.Options{Concurrency: a.concurrency, Wait: a.wait, DryRun: a.dryRun, Progress: a.view, Log: a.logger(), Bundle: a.bundle}
	o.Identified = a.identified
	if a.interactive() {
		o.Prompt = a.askSecret
	}
	return o
}

// result prints a command's result as text, once progress has stopped drawing, or keeps it as JSON for the end of the run.
func result[T any](a *app, value T, text func(io.Writer)) (err error) {
	if a.view != nil {
		a.view.Close()
	}
	if a.output == formatJSON {
		a.document.body, err = encode(value)
		return err
	}
	var out bytes.Buffer
	text(&out)
	cols, _ := size(a.stdout)
	_, err = io.WriteString(a.stdout, foldMessage(remote.Clean(out.String()), cols))
	return err
}

package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/installer/installer/runtime"
)

type supportResult struct {
	File  string `json:"file"`
	Bytes int64  `json:"bytes"`
	*runtime.SupportSummary
}

func (a *app) supportCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "support",
		Short: "Collect logs and state from all hosts, without secrets",
		Long: `Write one archive with the logs, manifests, configs and state of every host,
and what the API tells. Secrets are removed. It works on a broken cluster,
names what it could not get, and changes nothing. It exits 1 only if no host
answers.`,
		Example: "  installer support --out support.tar.gz",
		Args:    arguments(),
	}
	a.outputFlag(command)
	out := command.Flags().String("out", "", "the `file` to write; the default is support-NAME-TIME.tar.gz")
	timeout := command.Flags().Duration("timeout", runtime.DefaultSupportTimeout, "keep what has come by then, and stop")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if *out == "-" || *timeout <= 0 {
			return usage("--out needs a file, and --timeout must be more than 0")
		}
		file, err := a.load()
		if err != nil {
			return err
		}
		done := supportResult{File: cmp.Or(*out, "support-"+file.Metadata.Name+time.Now().UTC().Format("-20060102T150405Z.tar.gz"))}
		if done.Bytes, err = writeNew(done.File, func(w io.Writer) (err error) {
			built := thisVersion()
			done.SupportSummary, err = runtime.Support(command.Context(), file, w,
				runtime.SupportOptions{Options: a.options(), Timeout: *timeout, Version: built.Version + " " + built.Commit})
			return err
		}); err != nil {
			return err
		}
		if err = result(a, done, func(w io.Writer) {
			fmt.Fprintf(w, "Wrote %s: %.1f MB from %d of %s.\n", done.File, float64(done.Bytes)/1e6, done.Answered, count(done.Hosts, "host"))
			fmt.Fprintln(w, "Secrets were removed by value and by pattern. Look through it before sharing.")
			printList(w, "Missing", done.Gaps)
		}); err == nil && done.Answered == 0 {
			a.document.blame("access", done.Gaps...)
			return exit{code: exitFailed}
		}
		return err
	}
	return command
}

// writeNew fills a file that only its owner can read. It replaces none, and leaves none after a failure.
func writeNew(path string, fill func(io.Writer) error) (size int64, err error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return 0, exit{exitRefused, fmt.Errorf("%s exists\n  move it away, or name another file", path)}
	} else if err != nil {
		return 0, usage("%w\n  name a file that you can write with --out", err)
	}
	if err = fill(file); err == nil {
		size, err = file.Seek(0, io.SeekCurrent)
	}
	if err = errors.Join(err, file.Close()); err != nil {
		_ = os.Remove(path) // The first failure is the one to tell.
	}
	return size, err
}

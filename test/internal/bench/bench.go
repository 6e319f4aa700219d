// Package bench times the installer and its rivals on the lab. docs/performance.md describes each measure.
package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Side is who did the work in a sample.
type Side string

// The sides. The baseline is OpenSSH: by-hand.sh for installs, and ssh or scp alone elsewhere.
// Previous is the installer of previousCommit.
const (
	Ours     Side = "ours"
	Baseline Side = "baseline"
	Ansible  Side = "ansible"
	Previous Side = "previous"
)

// Options say what to measure, and at what size.
type Options struct {
	// Bin holds installer and lab. Out gets the samples, the table and the logs.
	Bin, Out string
	Measures []string
	Skip     []Side
	Runs     int

	Kubernetes                       string
	Masters, Workers, LargeWorkers   int
	FewHosts, ManyHosts, FanOutHosts int
	Concurrency                      int
	Uncompressed, Trace              bool

	Progress io.Writer
}

type bench struct {
	Options
	// stamp is what all samples of this session share.
	stamp Sample
	logs  string
	// commands numbers the logs.
	commands int
	lab      runningLab
	// kit is the folder of the baseline's files.
	kit string
	// ourInstalls are the timed installs from bare hosts, whose bytes need no further run.
	ourInstalls []Sample
	// hadCluster lists the sides whose measures on a running cluster have been taken.
	hadCluster []Side
	failures   error
}

type step struct {
	measure string
	run     func(context.Context) error
}

// steps are in the order that boots the fewest labs.
func (b *bench) steps() []step {
	on := func(hosts int, suffix string, run func(context.Context, string) error) func(context.Context) error {
		return func(ctx context.Context) error {
			if err := b.needFleet(ctx, hosts); err != nil {
				return err
			}
			return run(ctx, suffix)
		}
	}
	return []step{
		{"validate", b.validate},
		{"staged", b.installs("staged", installation{staged: true})},
		{"install", b.installs("install", installation{})},
		{"install-vpn", b.installs("install-vpn", installation{link: vpn})},
		{"noop", b.onNewClusters(Ours, Previous)},
		{"join", b.onNewClusters(Ours, Baseline)},
		{"bytes", b.bytes},
		{"upload", on(b.FewHosts, "", b.upload)},
		{"exec", on(b.FewHosts, few, b.exec)},
		{"check", on(b.FewHosts, few, b.check)},
		{"copy", on(b.FewHosts, few, b.copy)},
		{"fanout", on(b.FanOutHosts, "", b.fanOut)},
		{"fanout-scp", on(b.FanOutHosts, "", b.fanOutBySCP)},
		{"exec", on(b.ManyHosts, "", b.exec)},
		{"check", on(b.ManyHosts, "", b.check)},
		{"copy", on(b.ManyHosts, "", b.copy)},
		{"large", b.large},
	}
}

// Measures lists the names that Options.Measures may hold.
func Measures() (names []string) {
	for _, s := range new(bench).steps() {
		if !slices.Contains(names, s.measure) {
			names = append(names, s.measure)
		}
	}
	return names
}

func (o Options) wants(measure string) bool { return slices.Contains(o.Measures, measure) }

func (o Options) sides(all ...Side) []Side {
	return slices.DeleteFunc(all, func(s Side) bool { return slices.Contains(o.Skip, s) })
}

// Validate finds what would otherwise end a run part of the way through.
func (o Options) Validate() error {
	for _, name := range o.Measures {
		if !slices.Contains(Measures(), name) {
			return fmt.Errorf("there is no measure %q: choose from %s", name, strings.Join(Measures(), ", "))
		}
	}
	for _, side := range o.Skip {
		if side != Ours && side != Baseline && side != Ansible && side != Previous {
			return fmt.Errorf("--skip has %q: choose from %s, %s, %s and %s", side, Ours, Baseline, Ansible, Previous)
		}
	}
	if min(o.Runs, o.Masters, o.Workers, o.LargeWorkers, o.Concurrency) < 1 {
		return errors.New("--runs, --masters, --workers, --large-workers and --concurrency must each be at least 1")
	}
	if o.FewHosts <= fleetMasters || o.ManyHosts <= o.FewHosts {
		return fmt.Errorf("--few-hosts must be over %d, and --many-hosts over --few-hosts", fleetMasters)
	}
	if o.FanOutHosts <= fleetMasters {
		return fmt.Errorf("--fanout-hosts must be over %d", fleetMasters)
	}
	if _, err := exec.LookPath("ansible-playbook"); err != nil && len(o.sides(Ansible)) > 0 && (o.wants("exec") || o.wants("check")) {
		return errors.New("exec and check are compared with Ansible: run apt-get install ansible-core, or pass --skip ansible")
	}
	return nil
}

// Run takes the chosen measures, and saves each sample as it comes. A measure that fails does not stop the others.
func Run(ctx context.Context, o Options) error {
	b := &bench{Options: o, lab: runningLab{program: filepath.Join(o.Bin, "lab")}}
	var err error
	if b.stamp, err = newStamp(ctx, filepath.Join(o.Bin, "installer")); err != nil {
		return err
	}
	if _, err := Load(o.Out); err != nil {
		return err
	}
	b.logs = filepath.Join(o.Out, b.stamp.Session.Format("20060102-150405"))
	if err := os.MkdirAll(b.logs, 0o755); err != nil {
		return err
	}
	b.say("logs are in %s", b.logs)
	for _, s := range b.steps() {
		if o.wants(s.measure) {
			b.take(ctx, s)
		}
	}
	return errors.Join(b.failures, ctx.Err(), b.lab.down(context.WithoutCancel(ctx)))
}

func (b *bench) take(ctx context.Context, s step) {
	if ctx.Err() != nil {
		return
	}
	if err := s.run(ctx); err != nil {
		b.say("%s failed: %v", s.measure, err)
		b.failures = errors.Join(b.failures, fmt.Errorf("%s: %w", s.measure, err))
		b.lab.spoilt = true
	}
}

func (b *bench) say(format string, args ...any) {
	fmt.Fprintf(b.Progress, "bench: %4.0f s  %s\n", time.Since(b.stamp.Session).Seconds(), fmt.Sprintf(format, args...))
}

// inTurn lets the sides alternate, so that a machine that drifts favours none.
func (b *bench) inTurn(series string, sides []Side, take func(Side) (Sample, error)) error {
	for range b.Runs {
		for _, side := range sides {
			s, err := take(side)
			if err == nil {
				err = b.save(series, side, s)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", side, err)
			}
		}
	}
	return nil
}

func (b *bench) save(series string, side Side, s Sample) error {
	s.Version, s.Session, s.Machine, s.Installer = sampleVersion, b.stamp.Session, b.stamp.Machine, b.stamp.Installer
	s.Series, s.Side = series, side
	b.say("%s, %s, %s: %.2f s, %.1f MB from the operator %s", series, s.Size, side, s.Seconds, sent.of(s), s.Note)
	return s.appendTo(b.Out)
}

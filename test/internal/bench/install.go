package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/installer/installer/test/internal/lab"
)

// cluster has a spare for each join that the side has yet to time.
func (b *bench) cluster(side Side) lab.Layout {
	layout := lab.Layout{Masters: b.Masters, Nodes: b.Workers}
	if slices.ContainsFunc(b.pending(side), func(s step) bool { return s.measure == "join" }) {
		layout.Spares = b.Runs
	}
	return layout
}

// installation says how a cluster is to be built.
type installation struct {
	layout lab.Layout
	side   Side
	link   link
	// staged leaves the sending of artifacts untimed.
	staged bool
}

// installs lends each side's last cluster to the measures that need one, before the next lab replaces it.
func (b *bench) installs(series string, how installation) func(context.Context) error {
	return func(ctx context.Context) error {
		for run := 1; run <= b.Runs; run++ {
			for _, side := range b.sides(Baseline, Ours) {
				how.side, how.layout = side, b.cluster(side)
				s, err := b.warmInstall(ctx, how)
				if err == nil {
					err = b.save(series, side, s)
				}
				if err != nil {
					return fmt.Errorf("%s: %w", side, err)
				}
				if side == Ours && !how.staged {
					b.ourInstalls = append(b.ourInstalls, s)
				}
				if run == b.Runs {
					b.useCluster(ctx, side)
				}
			}
		}
		return nil
	}
}

// large is one run of ours: it shows that the size works.
func (b *bench) large(ctx context.Context) error {
	s, err := b.warmInstall(ctx, installation{layout: lab.Layout{Masters: b.Masters, Nodes: b.LargeWorkers}, side: Ours})
	if err != nil {
		return err
	}
	return b.save("large", Ours, s)
}

var errCold = errors.New("the run downloaded from the mirror, so the operator's cache was not warm")

// warmInstall spends no time on warming a cache that is warm. A run that finds it cold has warmed it, and is taken again.
func (b *bench) warmInstall(ctx context.Context, how installation) (Sample, error) {
	s, err := b.install(ctx, how)
	if errors.Is(err, errCold) {
		b.say("%v; running it again", err)
		return b.install(ctx, how)
	}
	return s, err
}

func (b *bench) install(ctx context.Context, how installation) (Sample, error) {
	if err := b.upFor(ctx, how.side, how.layout); err != nil {
		return Sample{}, err
	}
	part := "both"
	if how.staged {
		part = "build"
		if err := b.stage(ctx, how.side); err != nil {
			return Sample{}, err
		}
	}
	args := b.apply(how.side)
	if how.side == Baseline {
		args = b.byHand(part, b.lab.addresses("worker")...)
	}
	requests := b.mirrorLogSize()
	var o outcome
	err := b.over(ctx, how.link, func() (err error) {
		o, err = b.operateUntil(ctx, "install-"+string(how.side), args, b.lab.awaitServing)
		return err
	})
	if err != nil {
		b.keepLastWords(ctx)
		return Sample{}, err
	}
	if b.mirrorLogSize() != requests {
		return Sample{}, errCold
	}
	if how.side == Baseline && !how.staged {
		o.Note = "the baseline sent files as they are published"
		if b.Uncompressed {
			o.Note = "the baseline sent files uncompressed"
		}
	}
	return o.Sample, nil
}

// upFor boots a lab, with what the side needs to build a cluster on it.
func (b *bench) upFor(ctx context.Context, side Side, layout lab.Layout) error {
	// The last cluster would take the CPU from the preparations.
	err := b.lab.down(ctx)
	if err == nil && side == Baseline {
		b.kit, err = b.lab.ask(ctx, "kit", "--kubernetes", b.Kubernetes, "--uncompressed="+strconv.FormatBool(b.Uncompressed))
	}
	if err == nil && side == Previous {
		err = b.preparePrevious(ctx)
	}
	if err == nil {
		err = b.up(ctx, layout)
	}
	if err == nil && side == Previous {
		// It has no such field, and enforces no policy.
		err = b.lab.dropFromClusterfile("    policy: none\n")
	}
	return err
}

// operateUntil meters a command, and lets the clock run on after its exit until await returns.
func (b *bench) operateUntil(ctx context.Context, label string, args []string, await func(context.Context) error) (outcome, error) {
	return b.lab.metered(ctx, func() (outcome, error) {
		o, err := b.operate(ctx, label, args...)
		if err != nil {
			return o, err
		}
		ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
		defer cancel()
		exited := time.Now()
		err = await(ctx)
		o.AfterExit = time.Since(exited).Seconds()
		o.Seconds += o.AfterExit
		return o, err
	})
}

func (b *bench) mirrorLogSize() int64 {
	info, err := os.Stat(b.lab.file("mirror.log"))
	if err != nil {
		return 0
	}
	return info.Size()
}

func (b *bench) byHand(part string, workers ...string) []string {
	return []string{
		"env", "KIT=" + b.kit, "KUBERNETES=" + b.Kubernetes, "MASTERS=" + strings.Join(b.lab.addresses("master"), " "),
		"WORKERS=" + strings.Join(workers, " "), "bash", "by-hand.sh", part,
	}
}

// stage leaves the programs and images on the hosts, and checks both sides' work with one script.
func (b *bench) stage(ctx context.Context, side Side) (err error) {
	if side == Baseline {
		_, err = b.operate(ctx, "stage-baseline", b.byHand("stage", b.lab.addresses("worker")...)...)
		err = errors.Join(err, b.lab.hangUp(ctx))
	} else {
		err = b.applyWithoutKubeadm(ctx)
	}
	if err != nil {
		return err
	}
	return b.lab.onEveryHost(ctx, "staged.sh")
}

// applyWithoutKubeadm hides each host's kubeadm behind one that fails, so apply does all that comes before kubeadm and no more.
func (b *bench) applyWithoutKubeadm(ctx context.Context) error {
	const decoy = "/usr/local/sbin/kubeadm"
	onAll := func(command string) (err error) {
		for _, h := range b.lab.hosts {
			_, failure := b.lab.ask(ctx, "exec", h.name, "--", "sh", "-c", command)
			err = errors.Join(err, failure)
		}
		return err
	}
	if err := onAll("ln -s /bin/false " + decoy); err != nil {
		return err
	}
	if _, err := b.operate(ctx, "stage-ours", b.installer("apply")...); exitCode(err) != 1 {
		return errors.Join(errors.New("apply should have failed with exit code 1 for want of kubeadm"), err)
	}
	return onAll("rm " + decoy)
}

// awaitServing is the end of every install, whoever made it: all nodes are Ready, and each gets an answer from the DNS Service.
func (l runningLab) awaitServing(ctx context.Context) error {
	if err := l.awaitReady(ctx, l.hosts...); err != nil {
		return err
	}
	return l.onEveryHost(ctx, "dns-serving.sh")
}

func (l runningLab) awaitReady(ctx context.Context, hosts ...host) error {
	var names []string
	for _, h := range hosts {
		names = append(names, h.name)
	}
	_, err := l.onHost(ctx, l.hosts[0], "nodes-ready.sh", names...)
	return err
}

func (b *bench) keepLastWords(ctx context.Context) {
	if ctx.Err() != nil {
		return
	}
	for _, h := range b.lab.hosts {
		out, err := b.lab.onHost(ctx, h, "last-logs.sh")
		_ = os.WriteFile(b.logPath(h.name+".txt"), fmt.Appendln(nil, out, err), 0o644) // The install's failure is the one to report.
	}
}

package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/installer/installer/test/internal/lab"
)

func (b *bench) cluster() lab.Layout { return lab.Layout{Masters: b.Masters, Nodes: b.Workers} }

// installs puts ours last, which leaves noop a cluster.
func (b *bench) installs(ctx context.Context, series string) error {
	return b.inTurn(series, b.sides(Baseline, Ours), func(side Side) (Sample, error) {
		return b.warmInstall(ctx, b.cluster(), side, series == "staged")
	})
}

// large is one run of ours: it shows that the size works.
func (b *bench) large(ctx context.Context) error {
	s, err := b.warmInstall(ctx, lab.Layout{Masters: b.Masters, Nodes: b.LargeWorkers}, Ours, false)
	if err != nil {
		return err
	}
	return b.save("large", Ours, s)
}

var errCold = errors.New("the run downloaded from the mirror, so the operator's cache was not warm")

// warmInstall spends no time on warming a cache that is warm. A run that finds it cold has warmed it, and is taken again.
func (b *bench) warmInstall(ctx context.Context, layout lab.Layout, side Side, staged bool) (Sample, error) {
	s, err := b.install(ctx, layout, side, staged)
	if errors.Is(err, errCold) {
		b.say("%v; running it again", err)
		s, err = b.install(ctx, layout, side, staged)
	}
	if err != nil && ctx.Err() == nil {
		b.keepLastWords(ctx)
	}
	return s, err
}

func (b *bench) install(ctx context.Context, layout lab.Layout, side Side, staged bool) (Sample, error) {
	var kit string
	var err error
	if side == Baseline {
		if kit, err = b.ask(ctx, "kit", "--kubernetes", b.Kubernetes, "--uncompressed="+strconv.FormatBool(b.Uncompressed)); err != nil {
			return Sample{}, err
		}
	}
	if err := b.up(ctx, layout); err != nil {
		return Sample{}, err
	}
	part := "both"
	if staged {
		part = "build"
		if err := b.stage(ctx, side, kit); err != nil {
			return Sample{}, err
		}
	}
	requests := b.mirrorLogSize()
	o, err := b.metered(ctx, func() (outcome, error) {
		args := b.installer("apply")
		if side == Baseline {
			args = b.byHand(kit, part)
		}
		o, err := b.operate(ctx, "install-"+string(side), args...)
		if err != nil {
			return o, err
		}
		exited := time.Now()
		err = b.awaitServing(ctx)
		o.AfterExit = time.Since(exited).Seconds()
		o.Seconds += o.AfterExit
		return o, err
	})
	if err != nil {
		return Sample{}, err
	}
	b.lab.installed = side == Ours
	if b.mirrorLogSize() != requests {
		return Sample{}, errCold
	}
	if side == Baseline && !staged {
		o.Note = "the baseline sent files as they are published"
		if b.Uncompressed {
			o.Note = "the baseline sent files uncompressed"
		}
	}
	return o.Sample, nil
}

func (b *bench) mirrorLogSize() int64 {
	info, err := os.Stat(b.lab.file("mirror.log"))
	if err != nil {
		return 0
	}
	return info.Size()
}

func (b *bench) byHand(kit, part string) []string {
	return []string{
		"env", "KIT=" + kit, "KUBERNETES=" + b.Kubernetes, "MASTERS=" + strings.Join(b.lab.addresses("master"), " "),
		"WORKERS=" + strings.Join(b.lab.addresses("worker"), " "), "bash", "by-hand.sh", part,
	}
}

// stage leaves the programs and images on the hosts, and checks both sides' work with one script.
func (b *bench) stage(ctx context.Context, side Side, kit string) (err error) {
	if side == Baseline {
		_, err = b.operate(ctx, "stage-baseline", b.byHand(kit, "stage")...)
		err = errors.Join(err, b.hangUp(ctx))
	} else {
		err = b.applyWithoutKubeadm(ctx)
	}
	if err != nil {
		return err
	}
	return b.onEveryHost(ctx, "staged.sh")
}

// applyWithoutKubeadm hides each host's kubeadm behind one that fails, so apply does all that comes before kubeadm and no more.
func (b *bench) applyWithoutKubeadm(ctx context.Context) error {
	const decoy = "/usr/local/sbin/kubeadm"
	onAll := func(command string) (err error) {
		for _, h := range b.lab.hosts {
			_, failure := b.ask(ctx, "exec", h.name, "--", "sh", "-c", command)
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
func (b *bench) awaitServing(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	var names []string
	for _, h := range b.lab.hosts {
		names = append(names, h.name)
	}
	if _, err := b.onHost(ctx, b.lab.hosts[0], "nodes-ready.sh", names...); err != nil {
		return err
	}
	return b.onEveryHost(ctx, "dns-serving.sh")
}

func (b *bench) keepLastWords(ctx context.Context) {
	for _, h := range b.lab.hosts {
		out, err := b.onHost(ctx, h, "last-logs.sh")
		_ = os.WriteFile(b.logPath(h.name+".txt"), fmt.Appendln(nil, out, err), 0o644) // The install's failure is the one to report.
	}
}

func (b *bench) noop(ctx context.Context) error {
	if !b.lab.installed || b.lab.spoilt {
		if _, err := b.install(ctx, b.cluster(), Ours, false); err != nil && !errors.Is(err, errCold) {
			return err
		}
	}
	if _, err := b.operate(ctx, "drift", b.installer("apply", "--dry-run", "--exit-code")...); err != nil {
		return fmt.Errorf("apply has something to do: %w", err)
	}
	runs := func(series string) error {
		return b.inTurn(series, []Side{Ours}, func(Side) (Sample, error) {
			o, err := b.metered(ctx, func() (outcome, error) { return b.operate(ctx, series, b.installer("apply")...) })
			return o.Sample, err
		})
	}
	if err := runs("noop"); err != nil {
		return err
	}
	return b.delayed(ctx, func() error { return runs("noop-delayed") })
}

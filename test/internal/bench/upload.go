package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/installer/installer/test/internal/process"
)

const (
	uploadMiB = 128
	// copyMiB is well over SSH's window, and holding it once for each of 32 hosts would miss the target.
	copyMiB = 16

	source, target = "payload", "/root/payload"
)

// writePayload makes a file that cannot be compressed.
func (b *bench) writePayload(mebibytes int64) error {
	file, err := os.Create(filepath.Join(b.lab.home, source))
	if err != nil {
		return err
	}
	_, err = io.CopyN(file, rand.Reader, mebibytes<<20)
	return errors.Join(err, file.Close())
}

// deliver times a command that sends the payload, then checks and removes the hosts' copies.
func (b *bench) deliver(ctx context.Context, label string, hosts []host, args []string) (Sample, error) {
	o, err := b.metered(ctx, func() (outcome, error) { return b.operate(ctx, label, args...) })
	for _, h := range hosts {
		if arrived := b.lab.onDisk(h, target); err == nil {
			err = errors.Join(process.Run(ctx, "cmp", filepath.Join(b.lab.home, source), arrived), os.Remove(arrived))
		}
	}
	return o.Sample, err
}

func (b *bench) upload(ctx context.Context, _ string) error {
	if err := b.writePayload(uploadMiB); err != nil {
		return err
	}
	// The delay line has learnt this host's MAC from the ping, so neither side pays for that.
	h := b.lab.hosts[0]
	return b.delayed(ctx, func() error {
		return b.inTurn("upload", b.sides(Ours, Baseline), func(side Side) (Sample, error) {
			args := b.installer("copy", "--hosts", h.address, source, target)
			if side == Baseline {
				args = []string{"/usr/bin/scp", "-F", "ssh_config_once", source, h.address + ":" + target}
			}
			s, err := b.deliver(ctx, "upload-"+string(side), []host{h}, args)
			s.Size, s.Hosts = fmt.Sprintf("%d MiB", uploadMiB), 1
			return s, err
		})
	})
}

func (b *bench) copy(ctx context.Context, suffix string) error {
	if err := b.writePayload(copyMiB); err != nil {
		return err
	}
	return b.inTurn("copy"+suffix, b.sides(Ours), func(Side) (Sample, error) {
		return b.deliver(ctx, "copy-ours", b.lab.hosts, b.installer("copy", source, target))
	})
}
